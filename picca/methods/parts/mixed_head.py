"""A classifier that mixes text scores with class Gaussians, and sets the mixture from the training rows."""

import itertools
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from picca.data.split import Split
from picca.methods.base import Embedder, MethodContext
from picca.methods.batch import Batch
from picca.methods.parts.classes import ClassTable
from picca.methods.parts.gaussians import SharedGaussians
from picca.settings import Settings
from picca.tracks.classification import Classification, labels_of

CHUNK = 8192  # training rows whose features are in memory at once
Shrinkage = Annotated[float, Field(gt=0, le=1)]


class HeadSettings(Settings):
    middle_layers: bool = True
    # The candidates.
    shrinkages: tuple[Shrinkage, ...] = Field((0.03, 0.1, 0.3, 0.6, 0.9), min_length=1)
    text_weights: tuple[PositiveFloat, ...] = Field((0.05, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4), min_length=1)
    gaussian_weights: tuple[PositiveFloat, ...] = Field(
        (0.003, 0.005, 0.008, 0.012, 0.018, 0.027, 0.04, 0.06, 0.09, 0.15, 0.3), min_length=1
    )
    left_out_rows: PositiveInt = 1024  # of each task


class Mixture(NamedTuple):
    shrinkage: float
    text_weight: float
    gaussian_weight: float

    def logits(self, text_logits: Tensor, distances: Tensor) -> Tensor:
        return self.text_weight * text_logits - self.gaussian_weight * distances / 2


class MixedHead(nn.Module):
    """All that it stores is of the pretrained model, so nothing in it drifts. Call it under those weights."""

    texts: Tensor  # [C, d], each class's embedding
    owners: Tensor  # [C], each class's row of `losses`
    losses: Tensor  # [tasks, mixtures], the summed leave-one-out log loss

    def __init__(self, settings: HeadSettings, run: MethodContext) -> None:
        super().__init__()
        self._settings, self._run, self._classes = settings, run, ClassTable()
        for task in run.track.tasks:
            self._classes.add(task)
        candidates = settings.shrinkages, settings.text_weights, settings.gaussian_weights
        self._mixtures = list(itertools.starmap(Mixture, itertools.product(*candidates)))
        # A weak prior on the middle of each list, in nats. It bounds the weights if no row is ever wrong.
        offsets = torch.cartesian_prod(*(torch.arange(len(it)) - (len(it) - 1) / 2 for it in candidates))
        self._prior = offsets.square().sum(1) / 8
        self.gaussians = SharedGaussians()
        self.register_buffer("texts", torch.zeros(0, run.encoder.dim))
        self.register_buffer("owners", torch.zeros(0, dtype=torch.long))
        self.register_buffer("losses", torch.zeros(0, len(self._mixtures)))

    def add(self, task: Classification, embedder: Embedder) -> None:
        train, device, first = task.splits.train, self.texts.device, len(self.texts)
        sample = train.sample(self._settings.left_out_rows, self._run.seed, task.name, "left out")
        image, features = embedder.layer_features(sample, self._settings.middle_layers)
        labels = labels_of(sample).to(device)
        chunks = itertools.chain([(features, labels)], self._chunks(train.without(sample), embedder))
        latest = self.gaussians.add(chunks, len(task.classes))
        self.texts = torch.cat([self.texts, task.class_embeddings(task.classes, embedder.texts)])
        self.owners = torch.cat([self.owners, self.owners.new_full([len(task.classes)], len(self.losses))])

        spare = latest.counts[labels] > 1
        text_logits = self._run.encoder.logit_scale.detach() * image[spare] @ self.texts.mT
        features, labels, losses = features[spare], labels[spare], []
        for shrinkage, mixtures in itertools.groupby(self._mixtures, lambda it: it.shrinkage):
            distances = self.gaussians.left_out_distances(features, labels, latest, shrinkage)
            distances = distances.nan_to_num(torch.inf)  # classes with no rows
            losses += [
                cross_entropy(it.logits(text_logits, distances), first + labels, reduction="sum")
                for it in mixtures
            ]
        self.losses = torch.cat([self.losses, torch.stack(losses).to(self.losses)[None]])

    def knows(self, batch: Batch) -> Tensor:
        """[C]: the columns whose class has a mean."""
        numbers = self._classes.numbers(batch.classes, self.texts.device)
        (with_rows,) = torch.where(~self.gaussians.means.isnan().any(1))
        return torch.isin(numbers, with_rows)

    def mixture(self, classes: Tensor) -> Mixture:
        """The best one over the tasks that these classes came from."""
        losses = self.losses[self.owners[classes].unique()].sum(0).cpu()
        if not losses.any():  # one shot: no row to leave out, and means so noisy that the texts must lead
            return max(self._mixtures, key=lambda it: (it.text_weight / it.gaussian_weight, it.shrinkage))
        return self._mixtures[int((losses + self._prior).argmin())]

    def logits(self, batch: Batch, tuned: Tensor | None = None, tuned_share: float = 0) -> Tensor:
        """Zero-shot CLIP decides whether an image is of a known class, and the mixture decides which."""
        assert batch.embedder is not None
        known = self.knows(batch)
        image, features = batch.embedder.layer_features(batch.rows, self._settings.middle_layers)
        zero_shot = batch.with_images(image).cosines(self._run.encoder.logit_scale).double()
        if not known.any():
            return zero_shot
        text_logits = zero_shot if tuned is None else zero_shot.lerp(tuned.double(), tuned_share)
        classes = self._classes.numbers(batch.classes, known.device)[known]
        mixture = self.mixture(classes)
        distances = self.gaussians.distances(features, mixture.shrinkage)[:, classes]
        mixed = mixture.logits(text_logits[:, known], distances)
        zero_shot[:, known] = mixed - mixed.amax(1, keepdim=True) + zero_shot[:, known].amax(1, keepdim=True)
        return zero_shot

    def _chunks(self, rows: Split, embedder: Embedder) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(rows), CHUNK):
            chunk = rows.select(slice(start, start + CHUNK))
            _, features = embedder.layer_features(chunk, self._settings.middle_layers)
            yield features, labels_of(chunk).to(features.device)
