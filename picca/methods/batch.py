"""What a method's `logits` hook is given. It is the same in training and in scoring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from picca.data.split import Split
from picca.methods.services import Embedder
from picca.tracks.task import ClassId, Columns, EmbedTexts, Task


@dataclass(frozen=True)
class Batch:
    """N images, and the C texts or classes that they choose among."""

    task: Task | None  # None on held-out sets, and in tests where the track gives no task id
    image: Tensor  # [N, d]
    distinct_text: Tensor  # [D, d]
    scale: Tensor  # the logit scale
    columns: Columns
    embed_images: Callable[[], Tensor]
    embed_texts: EmbedTexts
    rows: Split
    embedder: Embedder | None = None  # None in a training step

    @property
    def classes(self) -> Sequence[ClassId]:
        """Each column's (data set, label). Empty for captions."""
        return self.columns.classes

    @property
    def text(self) -> Tensor:
        """[C, d]. In a test, a class's row is the mean over its templates."""
        return (
            self.distinct_text
            if self.columns.text_index is None
            else self.distinct_text[self.columns.text_index]
        )

    def cosines(self, scale: Tensor | None = None) -> Tensor:
        """[N, C]. The columns of equal texts are exactly equal, and so they tie."""
        similarity = (self.image if scale is None else scale * self.image) @ self.distinct_text.mT
        return similarity if self.columns.text_index is None else similarity[:, self.columns.text_index]

    def embedded_again(self) -> "Batch":
        """For a router: the same images and texts, under the encoder's present route."""
        return replace(self, image=self.embed_images(), distinct_text=self.columns.embed(self.embed_texts))

    def with_images(self, image: Tensor) -> "Batch":
        """`embedded_again`, when the images' new embeddings are at hand."""
        return replace(self, embed_images=lambda: image).embedded_again()

    def part_again(self, positions: Tensor, row_inputs: Tensor | None = None) -> "Batch":
        """`embedded_again` for some of the images. It is for scoring, and not for a training step."""
        assert self.embedder is not None
        rows = self.rows.select(positions.cpu().numpy())
        embed = partial(self.embedder.images, rows, row_inputs=row_inputs)
        return replace(self, rows=rows, embed_images=embed).embedded_again()
