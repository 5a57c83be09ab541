"""Time and peak memory of the real commands, at one and ten times Flickr30K's size, and the tasks."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

BIN = Path(sys.executable).parent
PREPARE = "picca data prepare pairs --from shards"
CHECK = "picca data check pairs"
TRAIN = (
    "picca-train track=tic track.tasks=[pairs] track.buckets=[2011,2012] track.held_out=[] backbone=debug "
    "trainer=mini trainer.steps_per_task=10 trainer.accelerator=cpu logger=none"
)
TASKS = (
    "picca-train track=mtil track.tasks=[{}] track.held_out=[] backbone=debug trainer=mini "
    "method=finetune trainer.steps_per_task=10 trainer.accelerator=cpu logger=none hydra.run.dir=run"
)
Rows = list[dict[str, Any]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30_000, help="training pairs at the smaller size")
    parser.add_argument("--tasks", type=int, default=10, help="in the shorter sequence")
    parser.add_argument("--only", choices=["pairs", "tasks"])
    parser.add_argument("--record", action="store_true", help="keep the figures for `make tables`")
    options, figures = parser.parse_args(), {}
    if options.only != "tasks":
        figures["scale"] = by_pairs(options.pairs)
    if options.only != "pairs":
        figures["tasks"] = by_tasks(options.tasks)
    for name, rows in figures.items() if options.record else ():
        from benchmarks.records import record  # imported late: torch would add to each child's peak memory

        record(name, {"rows": rows}, on_gpu=False)


def by_pairs(fewer: int) -> Rows:
    print("| Training pairs | Test images x captions | Command | Seconds | Peak MB |\n|---|---|---|---|---|")
    rows = []
    for train in (fewer, 10 * fewer):
        test = train // 30
        with written(partial(write_pairs, train, test)) as folder:
            for name, command in {"prepare": PREPARE, "check": CHECK, "train": TRAIN}.items():
                seconds, megabytes = measure(command, folder)
                print(f"| {train:,} | {test:,} x 5 | {name} | {seconds:.0f} | {megabytes:,.0f} |", flush=True)
                rows.append(
                    {"train": train, "test": test, "command": name, "seconds": seconds, "mb": megabytes}
                )
    return rows


def by_tasks(fewer: int) -> Rows:
    print("\n| Tasks | Seconds | Of which evaluation | Peak MB | Run folder, MB |\n|---|---|---|---|---|")
    rows = []
    for count in (fewer, 10 * fewer):
        names = [f"task{number}" for number in range(count)]
        with written(partial(write_tasks, names)) as folder:
            seconds, megabytes = measure(TASKS.format(",".join(names)), folder)
            evaluation = json.loads((folder / "run/results.json").read_bytes())["timing"][
                "evaluation_seconds"
            ]
            disk = sum(file.stat().st_size for file in folder.glob("run/**/*")) / 1e6
        print(f"| {count} | {seconds:.0f} | {evaluation:.0f} | {megabytes:,.0f} | {disk:,.0f} |", flush=True)
        rows.append(
            {"tasks": count, "seconds": seconds, "evaluation": evaluation, "mb": megabytes, "disk_mb": disk}
        )
    return rows


@contextmanager
def written(write: Callable[[Path], None]) -> Iterator[Path]:
    """A temporary folder, filled by another process: a child's peak memory starts from its parent's."""
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, Path(folder)).result()
        yield Path(folder)


def write_pairs(train: int, test: int, folder: Path) -> None:
    from benchmarks.synthetic import write_shards

    write_shards(folder / "shards", {"train": train, "test": test}, size=(64, 48))


def write_tasks(names: list[str], folder: Path) -> None:
    from benchmarks.synthetic import write_prepared

    for name in names:
        write_prepared(folder / "data", name, train=64, test=32, classes=4, size=(64, 48))


def measure(command: str, folder: Path) -> tuple[float, float]:
    program, *arguments = command.split()
    environment = os.environ | {"PICCA_CACHE": str(folder / "cache"), "PICCA_DATA": str(folder / "data")}
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [BIN / program, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - started, usage.ru_maxrss / 1000


if __name__ == "__main__":
    main()
