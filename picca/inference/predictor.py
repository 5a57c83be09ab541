"""What `picca.load` returns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from picca.data.prompts import DEFAULT_TEMPLATE, Prompt, check_templates
from picca.errors import PiccaError, did_you_mean
from picca.evaluation.scoring import Scorer
from picca.inference.image_files import ImageSource, as_rows
from picca.tracks.classification import Classification
from picca.tracks.task import ClassId, Columns, EmbedTexts, Task

Images = ImageSource | Iterable[ImageSource]

NOT_LEARNT = ""  # the data set of a class that no task had


class Candidate(NamedTuple):
    name: str
    id: ClassId
    templates: Sequence[str]


class Prediction(NamedTuple):
    name: str
    probability: float


class Predictor:
    """A model with its method's head. Images are paths or PIL images, one or many."""

    def __init__(self, scorer: Scorer, tasks: Sequence[Task], needs_task_id: bool = False) -> None:
        self._scorer, self._tasks, self._needs_task_id = scorer, {it.name: it for it in tasks}, needs_task_id

    @property
    def tasks(self) -> list[str]:
        return list(self._tasks)

    def classes(self, task: str | None = None) -> list[str]:
        """Those learnt, in all tasks or one. A name that several tasks have is followed by its data set."""
        return _shown(self._learnt(task))

    def embed_images(self, images: Images, task: str | None = None) -> Tensor:
        """[N, d], of unit length. They are from before any head or per-image routing."""
        with self._scorer.routed(self._task(task)):
            return self._scorer.embedder.images(as_rows(images)).cpu()

    def embed_texts(self, texts: str | Sequence[str], task: str | None = None) -> Tensor:
        with self._scorer.routed(self._task(task)):
            return self._scorer.embedder.texts([texts] if isinstance(texts, str) else texts).cpu()

    def predict(
        self,
        images: Images,
        classes: Sequence[str] | None = None,
        task: str | None = None,
        top: int = 5,
        templates: Sequence[str] | None = None,
    ) -> list[list[Prediction]]:
        """Each image's most probable classes, the best first.

        Args:
            images: Paths or PIL images.
            classes: Names to choose among, in place of the learnt ones. A learnt name keeps its head.
            task: One task's classes and, where the track's tests give it, its id.
            top: How many classes to return for each image.
            templates: Prompts such as "a photo of a {}.", in place of each class's own.
        """
        candidates = self._learnt(task) if classes is None else self._named(classes, task)
        if not candidates:
            raise PiccaError("This model has learnt no classes. Name some with --classes, or `classes=`.")
        if templates is not None:
            candidates = [
                it._replace(templates=check_templates(templates, "the templates")) for it in candidates
            ]
        names = _shown(candidates)
        values, columns = self._logits(images, candidates, task).softmax(1).sort(descending=True, stable=True)
        rows = zip(columns[:, :top].tolist(), values[:, :top].tolist(), strict=True)
        return [[Prediction(names[at], value) for at, value in zip(*row, strict=True)] for row in rows]

    def _logits(self, images: Images, candidates: list[Candidate], name: str | None) -> Tensor:
        def embed(embed_texts: EmbedTexts) -> Tensor:
            prompts = [Prompt(it.name, template).text for it in candidates for template in it.templates]
            parts = embed_texts(prompts).split([len(it.templates) for it in candidates])
            return normalize(torch.stack([part.mean(0) for part in parts]))

        rows, task, embedder = as_rows(images), self._task(name), self._scorer.embedder
        with self._scorer.routed(task):
            image = embedder.images(rows)
            if len(rows) and (logits := self._scorer.logits(task, rows, image, embedder.texts)):
                return logits(slice(None), Columns(embed, classes=[it.id for it in candidates])).double()
            return (embedder.encoder.logit_scale * image @ embed(embedder.texts).mT).double()

    def _task(self, name: str | None) -> Task | None:
        if name is None and self._needs_task_id:
            raise PiccaError(f"This model's weights depend on the task. Name one: {', '.join(self._tasks)}.")
        if name is not None and name not in self._tasks:
            known = ", ".join(self._tasks) or "none"
            raise PiccaError(f"There is no task {name}.{did_you_mean(name, self._tasks)} It learnt: {known}.")
        return None if name is None else self._tasks[name]

    def _learnt(self, name: str | None) -> list[Candidate]:
        tasks = self._tasks.values() if name is None else [self._task(name)]
        found = {
            each: Candidate(class_name, each, task.templates)
            for task in tasks
            if isinstance(task, Classification)
            for class_name, each in zip(task.classes, task.class_ids, strict=True)
        }
        return list(found.values())

    def _named(self, classes: Sequence[str], task: str | None) -> list[Candidate]:
        if isinstance(classes, str) or not classes or not all(map(_key, classes)):
            raise PiccaError(f"Expected a list of class names, none of them blank, and got {classes!r}.")
        if repeated := [name for name, count in Counter(map(_key, classes)).items() if count > 1]:
            raise PiccaError(f"The class {repeated[0]!r} is named twice.")
        learnt, found = self._learnt(task), []
        spellings = [(_key(it.name), _key(shown)) for it, shown in zip(learnt, _shown(learnt), strict=True)]
        for number, name in enumerate(classes):
            same = [it for it, own in zip(learnt, spellings, strict=True) if _key(name) in own]
            if same[1:]:
                raise PiccaError(
                    f"Several tasks have the class {name!r}. Write one of: {', '.join(_shown(same))}."
                )
            found += same or [Candidate(name.strip(), (NOT_LEARNT, number), [DEFAULT_TEMPLATE])]
        return found


def _key(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _shown(candidates: Sequence[Candidate]) -> list[str]:
    counts = Counter(_key(it.name) for it in candidates)
    return [f"{it.name} ({it.id[0]})" if counts[_key(it.name)] > 1 else it.name for it in candidates]
