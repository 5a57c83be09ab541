"""Exact gradients of a loss on the whole batch, however it is spread over processes and micro-batches.

InfoNCE and the certificate couple all samples, so averaging the gradients of parts, as ordinary DDP and
gradient accumulation do, would optimise something else. Instead (Gao et al. 2021, gradient caching):

1. Each process embeds its share, a micro-batch at a time, and all gather the embeddings.
2. Each computes the same loss on all of them, and its gradient with respect to the embeddings.
3. Each pushes its own rows of that gradient through the towers, replaying a micro-batch's forward pass,
   with the same dropout masks, where it was not kept.
4. The parameters' gradients are summed over the processes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from picca.models.encoder import DualEncoder
from picca.seeds import seeded
from picca.training.world import World

TEXTS_PER_IMAGE = 4  # four full-length texts take about the memory of one image


class _MicroBatch(NamedTuple):
    embeddings: Tensor  # the whole batch's
    rows: slice  # which of them are this micro-batch's
    replay: Callable[[], Tensor]
    kept: bool  # `replay` hands over the first pass's graph


class WholeBatch:
    """One step's forward passes."""

    def __init__(
        self, encoder: DualEncoder, world: World, micro_batch_size: int | None, key: tuple[int | str, ...]
    ) -> None:
        self._encoder, self._world, self._micro_batch_size, self._key = encoder, world, micro_batch_size, key
        self._micro_batches: list[_MicroBatch] = []
        self._text_embeddings: list[Tensor] = []
        self._text_rows: dict[str, int] = {}

    def images(self, pixels: Tensor, total: int) -> Tensor:
        """[total, d], from this process's share of the pixels."""
        size = self._micro_batch_size or total
        frozen = [self._encoder.freeze_images(pixels[at : at + size]) for at in range(0, len(pixels), size)]
        return self._embed([partial(self._encoder.encode_frozen, part) for part in frozen], total)

    def texts(self, texts: Sequence[str]) -> Tensor:
        """[len(texts), d]. No text is embedded twice in a step, in one call or across several."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._text_rows]:
            mine = new[self._world.share(len(new))]
            size = TEXTS_PER_IMAGE * (self._micro_batch_size or len(new))
            passes = [
                partial(self._encoder.encode_texts, mine[at : at + size]) for at in range(0, len(mine), size)
            ]
            self._text_embeddings.append(self._embed(passes, len(new)))
            self._text_rows |= {text: row for row, text in enumerate(new, len(self._text_rows))}
        index = torch.tensor([self._text_rows[text] for text in texts])
        return torch.cat(self._text_embeddings).index_select(
            0, index.to(self._world.device, non_blocking=True)
        )

    def backward(self, loss: Tensor, gradients: Tensor) -> None:
        """Fill `gradients`, the zeroed buffer of which every parameter's `.grad` is a view."""
        loss.backward()
        # What reached a parameter directly, as with the logit scale, is already whole in every process.
        if self._world.size > 1:
            gradients /= self._world.size
        for micro in sorted(self._micro_batches, key=lambda micro: not micro.kept):  # free kept graphs first
            if micro.embeddings.grad is not None and (output := micro.replay()).requires_grad:
                output.backward(micro.embeddings.grad[micro.rows])
        self._micro_batches.clear()
        self._world.sum_(gradients)

    def _embed(self, passes: Sequence[Callable[[], Tensor]], total: int) -> Tensor:
        first = len(self._micro_batches)
        replays = [partial(self._with_dropout, run, first + number) for number, run in enumerate(passes)]
        with torch.no_grad():
            outputs = [replay() for replay in replays[:-1]]
        outputs += [replay() for replay in replays[-1:]]  # the last graph fits in memory, so it is kept

        mine = torch.cat([self._encoder.no_embeddings(), *outputs]).detach()
        embeddings = self._world.gather(mine, self._world.share_sizes(total)).requires_grad_()
        start = self._world.share(total).start
        for output, replay in zip(outputs, replays, strict=True):
            kept, rows = output is outputs[-1], slice(start, start + len(output))
            self._micro_batches.append(_MicroBatch(embeddings, rows, output.clone if kept else replay, kept))
            start = rows.stop
        return embeddings

    def _with_dropout(self, run: Callable[[], Tensor], number: int) -> Tensor:
        with seeded(*self._key, "dropout", self._world.rank, number, device=self._world.device):
            return run()
