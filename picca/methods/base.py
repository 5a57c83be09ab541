"""A method adds named losses to the task's, and has a few hooks and a state. It never calls backward."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from picca.data.datasets import DataSettings
from picca.data.schema import Kind
from picca.data.split import Split
from picca.models.encoder import DualEncoder
from picca.settings import Settings
from picca.tracks.task import EmbedTexts, Task, Texts
from picca.tracks.track import Track


class MethodSettings(Settings):
    name: str


class Embedder(Protocol):
    """Embeds with the model as it stands, without gradient or dropout. Every process gets every row."""

    def images(self, rows: Split) -> Tensor: ...

    def texts(self, texts: Sequence[str]) -> Tensor: ...


@dataclass(frozen=True)
class Run:
    """What a method may know of the run that it is part of."""

    encoder: DualEncoder
    track: Track
    data: DataSettings
    seed: int


@dataclass(frozen=True)
class Step:
    """One global batch. It is the same in every process, whatever the micro-batch size."""

    task: Task
    key: tuple[int | str, ...]  # seeds any random choice in this step
    texts: Texts
    image: Tensor  # [B, d]
    text: Tensor  # [C, d], one row per prompt
    scale: Tensor  # the logit scale
    embed_texts: EmbedTexts  # further texts, with gradient


class Method(nn.Module):
    """Its buffers and parameters are its state: they are checkpointed, and its parameters are trained."""

    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    kinds: ClassVar[tuple[Kind, ...]] = ("classification", "retrieval", "matching")
    trains: ClassVar[bool] = True

    def __init__(self, settings: Any, run: Run) -> None:
        super().__init__()
        self.settings = settings
        self.run = run

    def start_task(self, task: Task, embedder: Embedder) -> None:
        """Before the task's first step. A run that resumes inside the task does not call it again."""

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Weighted terms, which are added to the task loss."""
        return {}

    def after_step(self) -> dict[str, Tensor]:
        """After the optimiser. Returns scalars for the step log."""
        return {}

    def end_task(self, task: Task, embedder: Embedder) -> None:
        """After early stopping has chosen the task's weights, and before they are evaluated."""

    def certificate(self) -> dict[str, Any] | None:
        """What to save as the run's certificate, if the method has one."""
        return None
