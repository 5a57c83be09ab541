"""Image-text retrieval."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from picca.data.prompts import Prompt
from picca.data.split import Split
from picca.seeds import numpy_generator
from picca.tracks.ranking import ColumnRecall, hits_of, recall_at
from picca.tracks.task import (
    Columns,
    EmbedTexts,
    Logits,
    Scores,
    Task,
    Texts,
    caption_columns,
    index_distinct,
)

KS = (1, 5, 10)
RECALLS = tuple(f"{direction}_r{k}" for direction in ("i2t", "t2i") for k in KS)


class Retrieval(Task):
    """An image hits if any of its captions is in its top K; every caption is a query for its image."""

    kind = "retrieval"

    def texts(self, rows: Split, *key: int | str) -> Texts:
        rng = numpy_generator(*key)
        options = (notes["captions"] for notes in rows.notes())
        distinct, index = index_distinct([captions[rng.integers(len(captions))] for captions in options])
        return Texts([Prompt(caption) for caption in distinct], index)

    def loss(self, similarity: Tensor, texts: Texts, label_smoothing: float) -> Tensor:
        """InfoNCE, averaged over both directions."""
        logits = similarity[:, texts.positive.to(similarity.device, non_blocking=True)]
        own = torch.arange(len(logits), device=logits.device)
        i2t, t2i = (cross_entropy(side, own, label_smoothing=label_smoothing) for side in (logits, logits.mT))
        return (i2t + t2i) / 2

    def score(
        self, rows: Split, image: Tensor, embed_texts: EmbedTexts, logits: Logits | None = None
    ) -> Scores:
        captions = [notes["captions"] for notes in rows.notes()]
        text, columns = caption_columns([caption for own in captions for caption in own], embed_texts)
        images = torch.arange(len(captions))
        owner = images.repeat_interleave(torch.tensor([len(own) for own in captions]))
        if logits is None:
            i2t = recall_at(KS, image, images, text, owner, columns.text_index)
            t2i = recall_at(KS, text[columns.text_index], owner, image, images)
        else:
            i2t, t2i = _recalls_in_blocks(logits, columns, images, owner)
        return {"score": (i2t[0] + t2i[0]) / 2, **dict(zip(RECALLS, i2t + t2i, strict=True))}


def _recalls_in_blocks(
    logits: Logits, columns: Columns, images: Tensor, owner: Tensor
) -> tuple[list[float], list[float]]:
    """Both directions in one pass, which never holds the logits of all the images."""
    i2t_hits, t2i = [], ColumnRecall(KS, owner)
    for part in logits.blocks(len(images), len(owner)):
        block = logits(part, columns)
        i2t_hits.append(hits_of(KS, block, images[part], owner))
        t2i.add(block)
    return (100 * torch.stack(i2t_hits).sum(0) / len(images)).tolist(), t2i.recalls()
