"""What a method relies on that its score does not show. Every results table prints it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Disclosure:
    keeps: str = "nothing"  # of earlier tasks: samples, features, statistics, an old model
    grows_with: Literal["nothing", "tasks", "classes", "samples"] = "nothing"
    outside_data: str | None = None
    task_id: bool = False  # at test time
    single_domain_batches: bool = False  # an image's prediction depends on the others in its test batch
    caveat: Literal["approximation", "adaptation"] | None = None  # of its source's equations; to this track
