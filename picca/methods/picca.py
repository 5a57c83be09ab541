"""PI-CCA: guard a certificate of the pretrained model's image-text canonical correlations."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from picca.cca import CertificateLoss, CertificateSettings
from picca.cca.clusters import cluster_centres
from picca.data.perturbation import PerturbationSettings, Perturber
from picca.data.prompts import Prompt
from picca.errors import PiccaError
from picca.methods.base import Embedder, Method, MethodSettings, Run, Step
from picca.seeds import torch_generator
from picca.settings import PositiveShare, Settings, Share
from picca.tracks.task import EmbedTexts, Task

log = logging.getLogger(__name__)


class AnchorSettings(Settings):
    data: str | None = None  # a prepared data set; null: the first task
    fraction: PositiveShare = 1.0
    max_pairs: int = Field(4096, ge=2)
    templates: Share = 1.0  # how much of the template pool words the anchor's views


class PiCCASettings(MethodSettings, CertificateSettings):
    precision: Literal["fp64", "fp32"] = "fp64"
    views: NonNegativeInt = 4
    perturbation: PerturbationSettings = PerturbationSettings()
    anchor: AnchorSettings = AnchorSettings()
    granularity: Literal["global", "class", "concept"] = "global"
    groups: PositiveInt = 4  # local certificates; one class alone has no text covariance


class Pairing:
    """A batch's images, the distinct prompts that describe them, and which is whose."""

    def __init__(self, image: Tensor, text: Tensor, prompts: Sequence[Prompt], positive: Tensor) -> None:
        self.used, self.index = positive.unique(return_inverse=True)
        self.image, self.text = image, text[self.used]
        self.prompts = [prompts[position] for position in self.used.tolist()]


class PiCCA(Method):
    Settings = PiCCASettings
    settings: PiCCASettings
    centres: Tensor

    def __init__(self, settings: PiCCASettings, run: Run) -> None:
        super().__init__(settings, run)
        if settings.granularity == "class" and run.track.protocol.kind != "classification":
            raise PiccaError("method.granularity=class needs a track with classes. Use concept or global.")
        count, dim = 1 if settings.granularity == "global" else settings.groups, run.encoder.dim
        self.guards: Any = nn.ModuleList(CertificateLoss(dim, dim, settings) for _ in range(count))
        # In fp32 the decompositions' rounding moves the gradient by 5e-4, so device counts would disagree.
        self.guards.to(torch.float64 if settings.precision == "fp64" else torch.float32)
        if settings.granularity == "concept":
            self.register_buffer("centres", torch.zeros(count, dim))
        self._perturb = Perturber(settings.perturbation)
        anchor = settings.anchor.data
        self._anchor_task = run.outside_tasks(anchor)[0] if anchor else run.track.tasks[0]
        self._active: list[CertificateLoss] = []

    def start_task(self, task: Task, embedder: Embedder) -> None:
        if task is self.run.track.tasks[0]:
            self._anchor(embedder)

    def losses(self, step: Step) -> dict[str, Tensor]:
        pairing = Pairing(step.image, step.text, step.texts.prompts, step.texts.positive)
        views = self._views(pairing.prompts, self._perturb, step.towers.texts, step.key)
        terms, self._active = defaultdict(list), []
        for guard, inputs in self._by_group(pairing, views):
            self._active.append(guard)
            for name, value in guard(*inputs).items():
                terms[name].append(value)
        return {name: torch.stack(values).mean() for name, values in terms.items()}

    def after_step(self) -> dict[str, Tensor]:
        if not self._active:
            return {}
        image, text, rho = torch.stack([torch.stack(guard.drift()) for guard in self._active]).mean(0)
        for guard in self._active:
            guard.refresh()
        return {
            "drift/d_ang": image + text,
            "drift/d_ang_image": image,
            "drift/d_ang_text": text,
            "drift/d_rho": rho,
        }

    def certificate(self) -> dict[str, Any]:
        """Every group shares the two sketches. The running covariances are the checkpoints' concern."""
        sketches = {name: getattr(self.guards[0], name).float() for name in ("image_sketch", "text_sketch")}
        groups = [
            {name: it.float() for name, it in guard.certificate.named_buffers()} for guard in self.guards
        ]
        centres = {"centres": self.centres} if self.settings.granularity == "concept" else {}
        return {"settings": self.settings.model_dump(mode="json"), **sketches, **centres, "groups": groups}

    def _anchor(self, embedder: Embedder) -> None:
        anchor, key, rows = self.settings.anchor, (self.run.seed, "anchor"), self._anchor_task.splits.train
        rows = rows.sample(round(anchor.fraction * min(len(rows), anchor.max_pairs)), *key)
        texts = self._anchor_task.texts(rows, *key)
        if len(texts.positive.unique()) < 2:
            raise PiccaError(
                f"The anchor, {len(rows)} rows of {self._anchor_task.name}, needs two different texts. "
                "Raise method.anchor.fraction, or set method.anchor.data."
            )
        pairing = Pairing(embedder.images(rows), embedder.texts(texts.strings), texts.prompts, texts.positive)
        perturb = Perturber(self.settings.perturbation, anchor.templates)
        if self.settings.perturbation.paraphrases and not any(map(perturb.has_paraphrase, pairing.prompts)):
            log.warning(
                "No text of %s is in %s", self._anchor_task.name, self.settings.perturbation.paraphrases
            )
        if not anchor.templates:
            perturb = Perturber(PerturbationSettings(strength=0))
        views = self._views(pairing.prompts, perturb, embedder.texts, key)

        if self.settings.granularity == "concept":
            self.centres.copy_(cluster_centres(pairing.text, len(self.guards), torch_generator(*key)))
        own = dict(self._by_group(pairing, views))
        whole = pairing.image, pairing.text, views, pairing.index.to(pairing.image.device)
        for guard in self.guards:  # a group that the anchor hardly has starts from all of it
            guard.anchor(*own.get(guard, whole))

    def _views(
        self, prompts: list[Prompt], perturb: Perturber, embed: EmbedTexts, key: tuple[int | str, ...]
    ) -> Tensor | None:
        """[M, C, d]."""
        texts = [text for view in range(self.settings.views) for text in perturb(prompts, *key, "view", view)]
        return embed(texts).unflatten(0, (self.settings.views, -1)) if texts else None

    def _by_group(self, pairing: Pairing, views: Tensor | None) -> Iterator[tuple[CertificateLoss, tuple]]:
        """Each certificate with its share of the batch, if that has the two texts that a covariance needs."""
        if self.settings.granularity == "concept":
            group_of_text = (pairing.text @ self.centres.mT).argmax(1).cpu()
        else:
            group_of_text = pairing.used % len(self.guards)
        for group, guard in enumerate(self.guards):
            members = group_of_text == group
            if members.sum() >= 2:
                rows = members[pairing.index]
                index = pairing.index[rows].to(pairing.image.device)
                yield guard, (pairing.image[rows], pairing.text, views, index)
