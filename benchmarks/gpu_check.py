"""Check that picca works on this machine's GPUs, and time it there. It needs no data and no weights."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchmarks import synthetic
from benchmarks.speed import sides
from benchmarks.speed.timing import interleave
from picca.cli.composition import options_of
from picca.distributed.devices import choose_device
from picca.distributed.spawn import spawn
from picca.distributed.world import World
from picca.errors import PiccaError
from picca.testing.contract import check_resuming
from picca.testing.toy_runs import logged_steps, toy_runs

LOSS_TOLERANCE = 0.02  # relative; a GPU's convolutions run in TF32
SCORE_TOLERANCE = 10  # points, which is one toy test image


class DrawnOnTheHost(TorchFunctionMode):
    """A GPU's generator gives other numbers than the CPU's, so a method's noise would differ."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.randn_like:
            return torch.randn(args[0].shape, dtype=args[0].dtype).to(args[0].device)
        if func is torch.randn and kwargs.get("device") and not kwargs.get("generator"):
            return torch.randn(*args, **kwargs | {"device": "cpu"}).to(kwargs["device"])
        return func(*args, **kwargs)


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise PiccaError(otherwise)


def driver(accelerator: str) -> str:
    device = choose_device(accelerator)
    require(torch.ones(3, device=device).sum().item() == 3, "a sum came out wrong")
    name = (
        f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}" if device.type == "cuda" else "a CPU"
    )
    return f"{name}, torch {torch.__version__}"


def bf16(accelerator: str) -> str:
    device = choose_device(accelerator)
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return "this GPU has none, so runs use fp32"
    matrix = torch.randn(256, 256)
    with torch.autocast(device.type, torch.bfloat16):
        product = matrix.to(device) @ matrix.to(device)
    error = float((product.float().cpu() - matrix @ matrix).norm() / (matrix @ matrix).norm())
    require(error < 0.01, f"a product is off by {error:.1%}")
    return f"a product is within {error:.1%} of fp32"


def exchange(world: World) -> list[float]:
    world.sum_(total := torch.tensor([world.rank + 1.0], device=world.device))
    return world.gather(total + world.rank, [1] * world.size).tolist()


def collectives(accelerator: str) -> str:
    size = 2 if accelerator == "cpu" else torch.cuda.device_count()
    found = spawn(exchange, size, accelerator, hang_timeout=60)
    require(found == [size * (size + 1) / 2 + rank for rank in range(size)], f"the ranks computed {found}")
    return f"summed and gathered over {size} processes" if size > 1 else "one GPU, so nothing was exchanged"


def same_as_on_a_cpu(method: str, accelerator: str) -> str:
    options = "trainer.precision=fp32", "trainer.workers=0", "trainer.lr_image=1e-4", "trainer.lr_text=1e-4"
    with toy_runs(method, options) as runs, DrawnOnTheHost():
        cpu, ours = runs.run("cpu"), runs.run("ours", f"trainer.accelerator={accelerator}")
        if not runs.method.trains:
            scores = (torch.tensor(it.read_results()["matrix"]) for it in (cpu, ours))
            require(
                (gap := float(torch.sub(*scores).abs().max())) <= SCORE_TOLERANCE,
                f"a score is off by {gap:.1f}",
            )
            return f"scores within {gap:.1f}"
        losses = (torch.tensor([row["loss/total"] for row in logged_steps(it)]) for it in (ours, cpu))
        gap = float((torch.div(*losses) - 1).abs().max())
    require(gap <= LOSS_TOLERANCE, f"a step's loss is off by {gap:.1%}")
    return f"every step's loss within {gap:.2%}"


def resuming(accelerator: str) -> str:
    with toy_runs("picca", [f"trainer.accelerator={accelerator}", "trainer.deterministic=true"]) as runs:
        check_resuming(runs, runs.run("reference"))
    return "bit-identical, with trainer.deterministic=true"


def speed(side: str, root: Path, options: argparse.Namespace) -> str:
    """The ordinary loop has no micro-batches, so its batch is halved until it fits."""
    if not (root / "timed").exists():
        synthetic.write_prepared(root, "timed", options.batch, 1, classes=100)
    native = options.accelerator == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    common = ["track.tasks=[timed]", "track.held_out=[]", f"data.root={root}", "backbone.pretrained=random"]
    common += [f"backbone={options.backbone}", f"trainer.accelerator={options.accelerator}"]
    common += ["trainer.early_stopping=false", "trainer.steps_per_task=40"]
    common += [f"trainer.precision={'bf16' if native else 'fp32'}"]
    batch = options.batch
    while True:
        overrides = [*common, f"trainer.batch_size={batch}"]
        rounds = partial(sides.our_step, [*overrides, f"method={side}"])
        if side == "ordinary":
            rounds = partial(sides.ordinary_step, overrides, False)
        try:
            timing = interleave({side: rounds}, options.rounds, warm_up=2)[side]
            break
        except torch.OutOfMemoryError:
            require(side == "ordinary" and batch > 1, "out of memory. Lower trainer.micro_batch_size")
            batch //= 2
    seconds = statistics.median(timing.seconds)
    rate = f"{batch / seconds:,.0f} images a second"
    return f"{rate}, {seconds:.2f} s a step of {batch:,}, peak {timing.peak_gb:.1f} GB"


def passes(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok      {name}: {check()}", flush=True)
    except Exception as error:  # one fault must not hide the others
        print(f"FAILED  {name}: {str(error) or type(error).__name__}", flush=True)
        return False
    return True


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", choices=["cuda", "cpu"], default="cuda", help="cpu tests the check")
    parser.add_argument("--methods", nargs="+", default=options_of("method"))
    parser.add_argument("--backbone", default="vit_b16")
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3, help="timed steps; 0 leaves the timing out")
    options = parser.parse_args(arguments)
    if not passes("driver and torch", partial(driver, accelerator := options.accelerator)):
        raise SystemExit(1)
    with tempfile.TemporaryDirectory() as root:
        checks = {"bf16": partial(bf16, accelerator), "collectives": partial(collectives, accelerator)}
        checks |= {f"method={it}": partial(same_as_on_a_cpu, it, accelerator) for it in options.methods}
        checks["resuming"] = partial(resuming, accelerator)
        timed = (
            {"finetune": "finetune", "picca": "picca", "ordinary": "open_clip and peft"}
            if options.rounds
            else {}
        )
        checks |= {
            f"{options.backbone}, {name}": partial(speed, side, Path(root), options)
            for side, name in timed.items()
        }
        if failed := [name for name, check in checks.items() if not passes(name, check)]:
            raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
