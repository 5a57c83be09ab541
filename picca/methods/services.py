"""What the trainer lends to a method's hooks. Every process makes the same calls, and gets every row."""

from collections.abc import Callable, Generator, Sequence
from typing import Protocol

from torch import Tensor, nn

from picca.data.split import Split


class Embedder(Protocol):
    """Embeds centre crops with the model as it stands, without gradient or dropout."""

    def images(self, rows: Split, *, row_inputs: Tensor | None = None) -> Tensor:
        """A method's modules find their part of `row_inputs`, [len(rows), ...], in `encoder.row_inputs`."""

    def texts(self, texts: Sequence[str]) -> Tensor: ...

    def image_features(self, rows: Split, projected: bool = True) -> Tensor:
        """The tower's output, not normalised. Without `projected`, from before a ViT's last projection."""

    def layer_features(self, rows: Split, middle: bool = True) -> tuple[Tensor, Tensor]:
        """`images`, and from the same pass [N, depths x width]: a ViT's middle layers, then its last."""

    def map_images(self, rows: Split, compute: Callable[[Tensor, slice], Tensor]) -> Tensor:
        """`compute(pixels, which of rows)` on every batch. Pixels are uint8, and on the model's device."""

    def total(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over the processes, each of which embeds only its own shard."""


class Towers(Protocol):
    """Further passes within a step."""

    def images(self, rows: Split) -> Tensor: ...

    def texts(self, texts: Sequence[str]) -> Tensor: ...

    def fixed_images(self, rows: Split, stride: int = 1) -> Tensor:
        """Without gradient or dropout, as is `fixed_texts`."""

    def fixed_texts(self, texts: Sequence[str]) -> Tensor: ...

    def gradient(self, term: Tensor, parameters: Sequence[nn.Parameter]) -> list[Tensor]:
        """One term's gradient on the global batch, as constants. It costs a backward pass."""


class Probe(Protocol):
    """A look at a task before it is learnt."""

    @property
    def embedder(self) -> Embedder: ...

    def gradient(self, parameters: Sequence[nn.Parameter]) -> list[Tensor]:
        """The loss's mean gradient over the first epoch's batches. The parameters may be frozen."""

    def trial(self) -> Generator[int, None, None]:
        """Train, and yield the count after each epoch. Closing it restores the model and the method."""
