"""Classification by the nearest class prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from picca.data.prompts import Prompt
from picca.data.split import Split
from picca.tracks.ranking import recall_at, recall_of
from picca.tracks.task import ClassId, Columns, EmbedTexts, Logits, Scores, Task, Texts, index_distinct


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """Trains on the first template, and is tested on the normalised mean of all."""

    kind = "classification"

    classes: Sequence[str]
    templates: Sequence[str]
    distractor_classes: Sequence[str] = ()  # other tasks' classes, which compete at test time
    labels: Sequence[int] = field(default=(), kw_only=True)  # in the data set; empty: 0, 1, ...
    distractor_ids: Sequence[ClassId] = field(default=(), kw_only=True)

    @property
    def class_ids(self) -> list[ClassId]:
        """Each class's (data set, label), which is the same in training, tests and `picca eval`."""
        return [(self.dataset or self.name, label) for label in self.labels or range(len(self.classes))]

    def among(self, tasks: Sequence["Classification"]) -> Self:
        """A copy whose distractor classes are those of the other `tasks`."""
        others = [task for task in tasks if task.name != self.name]
        return replace(
            self,
            distractor_classes=[name for task in others for name in task.classes],
            distractor_ids=[each for task in others for each in task.class_ids],
        )

    def texts(self, rows: Split, *key: int | str) -> Texts:
        return Texts([Prompt(name, self.templates[0]) for name in self.classes], labels_of(rows))

    def loss(self, similarity: Tensor, texts: Texts, label_smoothing: float) -> Tensor:
        return cross_entropy(
            similarity,
            texts.positive.to(similarity.device, non_blocking=True),
            label_smoothing=label_smoothing,
        )

    def score(
        self, rows: Split, image: Tensor, embed_texts: EmbedTexts, logits: Logits | None = None
    ) -> Scores:
        distinct, index = index_distinct([*self.classes, *self.distractor_classes])
        embed, owners = partial(self.class_embeddings, distinct), torch.arange(len(index))
        if logits is None:
            (accuracy,) = recall_at([1], image, labels_of(rows), embed(embed_texts), owners, index)
        else:
            columns = Columns(embed, index, [*self.class_ids, *self.distractor_ids])
            (accuracy,) = recall_of([1], logits(slice(None), columns), labels_of(rows), owners)
        return {"score": accuracy}

    def for_validation(self) -> Self:
        """Without distractor classes: model selection must not use the names of tasks to come."""
        return self.among([])

    def cosines(self, image: Tensor, embed_texts: EmbedTexts) -> Tensor:
        """[N, classes and then distractors]."""
        distinct, index = index_distinct([*self.classes, *self.distractor_classes])
        return (image @ self.class_embeddings(distinct, embed_texts).mT)[:, index]

    def class_embeddings(self, names: Sequence[str], embed_texts: EmbedTexts) -> Tensor:
        prompts = [Prompt(name, template).text for name in names for template in self.templates]
        return normalize(embed_texts(prompts).unflatten(0, (len(names), -1)).mean(1))


def labels_of(rows: Split) -> Tensor:
    return torch.from_numpy(rows.groups).long()
