"""What every kind of task provides: the texts of a batch, a loss, and scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from picca.data.prompts import Prompt
from picca.data.schema import Kind
from picca.data.split import Split

EmbedTexts = Callable[[Sequence[str]], Tensor]
Scores = dict[str, float]  # percentages; "score" is the one that goes into the matrix


class Texts(NamedTuple):
    """The text side of a batch of B images."""

    prompts: list[Prompt]  # C of them
    positive: Tensor  # [B], which prompt describes each image
    negative: Tensor | None = None  # [B], which one it must be told from

    @property
    def strings(self) -> list[str]:
        return [prompt.text for prompt in self.prompts]


class Splits(NamedTuple):
    """`train` and `val` are empty where a run has no use for them."""

    train: Split
    val: Split
    test: Split


@dataclass(frozen=True, eq=False)
class Task(ABC):
    kind: ClassVar[Kind]

    name: str
    splits: Splits

    @abstractmethod
    def texts(self, rows: Split, *key: int | str) -> Texts:
        """The training texts for `rows`. `key` seeds any choice among them."""

    @abstractmethod
    def loss(self, similarity: Tensor, texts: Texts, label_smoothing: float) -> Tensor:
        """From the scaled cosines [B, C]."""

    @abstractmethod
    def score(self, rows: Split, image: Tensor, embed_texts: EmbedTexts) -> Scores:
        """From the embeddings `image` of `rows`."""

    def validation_score(self, image: Tensor, embed_texts: EmbedTexts) -> float:
        return self.score(self.splits.val, image, embed_texts)["score"]


def index_distinct(texts: Sequence[str]) -> tuple[list[str], Tensor]:
    """The distinct texts, and each text's position among them. Equal texts then tie exactly."""
    positions: dict[str, int] = {}
    index = [positions.setdefault(text, len(positions)) for text in texts]
    return list(positions), torch.tensor(index, dtype=torch.long)
