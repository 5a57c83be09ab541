"""Unpaired images and texts from outside the track, on which two models are compared."""

from pydantic import PositiveInt

from picca.data.split import Split
from picca.errors import PiccaError
from picca.methods.base import Run, Step
from picca.settings import Settings


class ReferenceSettings(Settings):
    images: str = "imagenet_train"  # prepared data sets, of any kind
    texts: str = "conceptual_captions"
    batch_size: PositiveInt = 64


class Reference:
    def __init__(self, settings: ReferenceSettings, run: Run) -> None:
        if inside := {settings.images, settings.texts} & set(run.track.datasets):
            raise PiccaError(
                f"method.reference names {min(inside)}, on which this run is scored. Choose outside data."
            )
        try:
            self._images, self._texts = run.outside_tasks(settings.images, settings.texts)
        except PiccaError as error:
            raise PiccaError(f"{error}\nmethod.reference.images and .texts name this data.") from error
        self._count = settings.batch_size

    def draw(self, step: Step) -> tuple[Split, list[str]]:
        rows = self._texts.splits.train.sample(self._count, *step.key, "reference texts")
        texts = self._texts.texts(rows, *step.key, "reference captions")
        strings = texts.strings
        images = self._images.splits.train.sample(self._count, *step.key, "reference images")
        return images, [strings[position] for position in texts.positive.tolist()]
