"""Unpaired images and texts from outside the track, on which two models are compared."""

from functools import partial

from picca.data.datasets import DataSettings
from picca.data.split import Split
from picca.errors import PiccaError
from picca.methods.base import DrawRows, MethodContext, Step

KEYS = "data.reference_images and data.reference_texts"


class Reference:
    def __init__(self, run: MethodContext, count: int) -> None:
        names, self._count = (run.data.reference_images, run.data.reference_texts), count
        if inside := set(names) & set(run.track.datasets):
            raise PiccaError(f"This run is scored on {min(inside)}. Set {KEYS} to outside data.")
        try:
            self._images, self._texts = run.outside_tasks(*names)
        except PiccaError as error:
            raise PiccaError(f"{error}\nThis method needs outside data, which {KEYS} name.") from error

    @staticmethod
    def inputs(data: DataSettings) -> dict[str, str | None]:
        return dict.fromkeys((data.reference_images, data.reference_texts))

    @property
    def images(self) -> DrawRows:
        return partial(sample_by_key, self._images.splits.train, self._count, "reference images")

    def draw(self, step: Step) -> tuple[Split, list[str]]:
        rows = self._texts.splits.train.sample(self._count, *step.key, "reference texts")
        texts = self._texts.texts(rows, *step.key, "reference captions")
        strings = texts.strings
        return self.images(step.key), [strings[position] for position in texts.positive.tolist()]


def sample_by_key(rows: Split, count: int, purpose: str, key: tuple[int | str, ...]) -> Split:
    return rows.sample(count, *key, purpose)
