"""The five tracks' fixed facts, and the metrics that each reports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from picca import metrics
from picca.data.schema import Kind
from picca.tracks.retrieval import RECALLS
from picca.tracks.settings import TrackName

MatrixMetric = Callable[[metrics.Matrix], float | None]

COMMON_METRICS: dict[str, MatrixMetric] = {
    "transfer": metrics.transfer,
    "avg": metrics.average,
    "last": metrics.last,
    "af": metrics.forgetting,
}


@dataclass(frozen=True)
class Protocol:
    kind: Kind
    streams: tuple[tuple[str, ...], ...]  # the lists of data sets that published results use
    shots: tuple[int | None, ...] = (None,)
    own_metrics: dict[str, MatrixMetric] = field(default_factory=dict)

    @property
    def matrix_metrics(self) -> dict[str, MatrixMetric]:
        return {**self.own_metrics, **COMMON_METRICS}

    @property
    def final_scores(self) -> tuple[str, ...]:
        """Further scores, reported as their mean over the tasks after the last one."""
        return RECALLS if self.kind == "retrieval" else ()

    @property
    def metric_names(self) -> tuple[str, ...]:
        return (*self.final_scores, *self.matrix_metrics, "pd")


MTIL = (
    *("aircraft", "caltech101", "cifar100", "dtd", "eurosat", "flowers102", "food101", "mnist"),
    *("oxford_pets", "stanford_cars", "sun397"),
)

PROTOCOLS: dict[TrackName, Protocol] = {
    "mtil": Protocol("classification", (MTIL,), shots=(None, 5)),
    "xtail": Protocol("classification", (tuple(name for name in MTIL if name != "cifar100"),), shots=(16,)),
    "vlcl": Protocol(
        "retrieval", (("flickr30k", "coco", "pets", "lexica", "simpsons", "wikiart", "kream", "sketch"),)
    ),
    "construct_vl": Protocol(
        "matching",
        (("construct_vg",), ("construct_vg_vaw",), ("construct_vaw",)),
        own_metrics={"fa": metrics.last, "one_step_drop": metrics.one_step_drop},
    ),
    "tic": Protocol(
        "retrieval",
        (("yfcc",), ("redcaps",)),
        own_metrics={
            "in_domain": metrics.in_domain,
            "backward": metrics.backward,
            "forward": metrics.forward,
        },
    ),
}
