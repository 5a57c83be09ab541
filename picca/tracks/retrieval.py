"""Image-text retrieval."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from picca.data.prompts import Prompt
from picca.data.split import Split
from picca.seeds import numpy_generator
from picca.tracks.ranking import recall_at, recall_of
from picca.tracks.task import Columns, EmbedTexts, Logits, Scores, Task, Texts, index_distinct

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
        distinct, index = index_distinct([caption for own in captions for caption in own])
        images = torch.arange(len(captions))
        owner = images.repeat_interleave(torch.tensor([len(own) for own in captions]))
        if logits is None:
            text = embed_texts(distinct)
            i2t = recall_at(KS, image, images, text, owner, index)
            t2i = recall_at(KS, text[index], owner, image, images)
        else:
            matrix = logits(slice(None), Columns(lambda embed: embed(distinct), index))
            i2t, t2i = recall_of(KS, matrix, images, owner), recall_of(KS, matrix.mT, owner, images)
        return {"score": (i2t[0] + t2i[0]) / 2, **dict(zip(RECALLS, i2t + t2i, strict=True))}
