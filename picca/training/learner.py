"""The model and the method together: what a step changes, and what a checkpoint holds of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from picca.data.split import Split
from picca.distributed.world import World
from picca.errors import DivergedError, PiccaError
from picca.methods.base import Method, Step
from picca.methods.batch import Batch
from picca.methods.parts.snapshot import Snapshot
from picca.models.encoder import DualEncoder
from picca.models.learnt import resize_like, stored_bytes
from picca.models.shortcuts.feature_cache import Images
from picca.models.shortcuts.stock import all_stock, modified_modules
from picca.seeds import seeded
from picca.tracks.task import Columns, Task
from picca.tracks.tokens import with_equal_tokens_merged
from picca.training.grad_cache import GradCache, Loaded
from picca.training.optimiser import Optimiser
from picca.training.settings import TrainerSettings


class Learner:
    def __init__(self, encoder: DualEncoder, method: Method, settings: TrainerSettings, world: World) -> None:
        self.encoder, self.method, self._settings, self._world = encoder, method, settings, world
        self._grown = 0  # tasks

    def modify_model(self) -> None:
        """Apply the method's `modify_model`. Call it once, before anything else."""
        with seeded(self.method.run.seed, "modify model", device=self._world.device):
            self.method.modify_model(self.encoder.model)
        self.encoder.text_tower.stays_causal = self.method.keeps_text_causal
        if self.method.overrides("project"):
            self.encoder.project = self.method.project
        self._take_in_new_modules()

    def grow_to(self, tasks: int) -> None:
        """Give the method the modules that it has once that many tasks have begun."""
        for task in self.method.run.track.tasks[self._grown : tasks] if self.method.overrides("grow") else ():
            absorbed = len(self.encoder.absorbed)
            with self.at_boundary(task, "grow"):
                self.method.grow(task)
            if len(self.encoder.absorbed) != absorbed:
                raise PiccaError("grow is replayed before weights are loaded. Merge adapters in start_task.")
            self._take_in_new_modules()
        self._grown = max(self._grown, tasks)

    @contextmanager
    def at_boundary(self, task: Task, hook: str) -> Iterator[None]:
        """For a hook between steps: the same mode, route and random numbers, resumed or not."""
        self.encoder.eval()
        route = None if hook == "grow" else self.method.route(task)
        with (
            seeded(self.method.run.seed, hook, task.name, device=self._world.device),
            self.encoder.routed(route),
        ):
            yield

    def parameters(self) -> dict[str, nn.Parameter]:
        """The trainable parameters, each once: a method's module may also sit in the model."""
        found = self.encoder.trainable()
        in_model, own = set(found.values()), self.method.named_parameters(prefix="method")
        return found | {name: it for name, it in own if it.requires_grad and it not in in_model}

    def forward(
        self,
        task: Task,
        rows: Split,
        pixels: Images,
        key: tuple[int | str, ...],
        reference: Loaded | None = None,
    ) -> tuple[GradCache, dict[str, Tensor]]:
        """The passes through the towers, and the named losses, of the global batch `rows`."""
        encoder, method = self.encoder.train(), self.method
        if encoder.bf16:
            encoder.reuse.forget_converted_weights()
        passes = GradCache(encoder, self._world, self._settings, key)
        passes.reference = reference
        texts, scale = task.texts(rows, *key), encoder.logit_scale
        if encoder.logit_bias is not None:  # The sigmoid loss would take an equal caption for a negative.
            texts = with_equal_tokens_merged(texts, encoder.tokenizer)
        with seeded(*key, "method", device=self._world.device), encoder.routed(method.route(task)):
            image, text = passes.images(rows, pixels), passes.texts(texts.strings)
            columns = Columns(lambda embed: embed(texts.strings), classes=texts.classes)
            logits = method.logits(
                Batch(task, image, text, scale, columns, lambda: passes.images(rows), passes.texts, rows)
            )
            emitted = passes.emitted_with(rows, texts.strings)
            smoothing = self._settings.label_smoothing
            step = Step(task, key, rows, texts, image, text, scale, passes, logits, smoothing, *emitted)
            task_loss, terms = method.task_loss(step), method.losses(step)
        if reserved := {"task", "total"} & set(terms):
            raise PiccaError(
                f"`losses` returns a term called {min(reserved)!r}, which the step log reserves. "
                "Rename the term. To replace the task loss, override `task_loss`."
            )
        losses = _scalars({"task": task_loss} | terms)
        losses["total"] = torch.stack(list(losses.values())).sum()
        return passes, losses

    def gradient(
        self,
        task: Task,
        rows: Split,
        pixels: Images,
        key: tuple[int | str, ...],
        parameters: Sequence[nn.Parameter],
    ) -> list[Tensor]:
        """The total loss's gradient. No `.grad` is touched."""
        passes, losses = self.forward(task, rows, pixels, key)
        return passes.gradient(losses["total"], parameters)

    def step(
        self,
        task: Task,
        rows: Split,
        pixels: Images,
        key: tuple[int | str, ...],
        optimiser: Optimiser,
        step: int,
        reference: Loaded | None = None,
    ) -> dict[str, float]:
        """One update. Returns its row of the step log."""
        place = f"at step {step + 1} of {task.name}"
        try:
            passes, losses = self.forward(task, rows, pixels, key, reference)
            norms = {
                f"grad_norm/{name}": passes.gradient_norm(term, optimiser.gradients)
                for name, term in losses.items()
                if self._settings.log_term_gradients and name != "total"
            }
            passes.backward(losses["total"], optimiser.gradients)
        except torch.linalg.LinAlgError as error:  # a decomposition met the non-finite values first
            raise DivergedError(f"the loss {place}") from error
        logged = {f"loss/{name}": value.detach() for name, value in losses.items()}
        values = _numbers(logged | {"grad_norm": optimiser.clip()} | norms)
        for name, value in values.items():
            if not math.isfinite(value):
                raise DivergedError(f"{name} {place}")
        optimiser.step(step, optimiser.idle(self._world))
        self.encoder.cap_logit_scale()
        with seeded(*key, "after step", device=self._world.device):
            return values | _numbers(self.method.after_step()) | {"lr_share": optimiser.rate(step)}

    def refuse_overflow(self, task: Task, step: int) -> None:
        """Raise if the latest update has diverged. A step's own loss only shows that of the one before."""
        with self.at_boundary(task, "overflow"), torch.no_grad():
            # A weight of 1e30 is finite, but its square is not, nor is what a layer makes of it.
            squares = [parameter.square().sum() for parameter in self.parameters().values()]
            black = torch.zeros(1, *self.encoder.preprocess.input_size, dtype=torch.uint8)
            embeddings = self.encoder.encode_images(black), self.encoder.encode_texts(["a photo"])
        if not torch.stack([*squares, *(each.sum() for each in embeddings)]).isfinite().all():
            raise DivergedError(f"the model after step {step} of {task.name}")

    def state_mb(self) -> float:
        """The size of the model and the method, less that of the pretrained backbone."""
        return (stored_bytes(self.encoder.model, self.method) - self.encoder.backbone_bytes) / 1e6

    def state_dict(self) -> dict[str, Any]:
        """A copy, which later steps do not change."""
        method = {name: value.to("cpu", copy=True) for name, value in self.method.state_dict().items()}
        return {**self.encoder.learnt(), "method": method}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call `grow_to` first."""
        self.encoder.load_learnt(state)
        resize_like(self.method, state["method"], set(self.method.state_dict()), "the method")
        self.method.load_state_dict(state["method"])
        if lost := set(state.get("modified_modules", ())) - set(modified_modules(self.encoder.model)):
            raise PiccaError(
                f"{min(lost)} was modified when the checkpoint was saved, and is not now, so this would be "
                "another model. Make that change in the method's modify_model or grow, which loading replays."
            )
        if state.get("trainable") is not None:
            named = *self.encoder.model.named_parameters(), *self.method.named_parameters(prefix="method")
            names = set(state["trainable"])
            trains = {parameter for name, parameter in named if name in names}
            for _, parameter in named:
                parameter.requires_grad_(parameter in trains)

    def _take_in_new_modules(self) -> None:
        if self.encoder in self.encoder.model.modules():
            raise PiccaError("A module in the model holds the encoder, which holds it. Keep `run` instead.")
        self.encoder.to(self._world.device).adopt(self.method.to(self._world.device).modules())
        # A method's own parameters act inside a tower only if it has modified one.
        in_towers = not all_stock(self.encoder.model)
        for snapshot in (module for module in self.method.modules() if isinstance(module, Snapshot)):
            snapshot.extend(self.parameters() if in_towers else self.encoder.trainable())
        self.encoder.reuse_frozen_layers(self._settings.feature_cache_gb)


def _scalars(losses: dict[str, Tensor]) -> dict[str, Tensor]:
    for name, value in losses.items():
        if not isinstance(value, Tensor) or value.ndim:
            raise PiccaError(
                f"The loss {name!r} must be a scalar tensor, not {getattr(value, 'shape', value)}."
            )
    return losses


def _numbers(scalars: Mapping[str, Tensor | float]) -> dict[str, float]:
    """As Python floats, in one transfer from the device."""
    tensors = {name: value.double() for name, value in scalars.items() if isinstance(value, Tensor)}
    moved = dict(zip(tensors, torch.stack(list(tensors.values())).tolist(), strict=True)) if tensors else {}
    return {name: float(moved.get(name, value)) for name, value in scalars.items()}
