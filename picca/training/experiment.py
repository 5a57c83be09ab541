"""Everything that defines a run, as plain typed values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from picca.config_keys import defining
from picca.data.datasets import DataSettings
from picca.errors import PiccaError, did_you_mean
from picca.evaluation.evaluator import DriftSettings
from picca.methods.base import Method, MethodSettings
from picca.models.adapters import AdapterSettings
from picca.models.backbones import BackboneSettings
from picca.runs.code_version import code_version
from picca.runs.fingerprint import Fingerprint
from picca.runs.wandb_log import LoggerSettings
from picca.settings import Settings
from picca.tracks.protocols import protocol_of
from picca.tracks.settings import OrderSettings, TrackSettings
from picca.training.settings import TrainerSettings


class RunSettings(Settings):
    track: TrackSettings
    order: OrderSettings = OrderSettings()
    data: DataSettings = DataSettings()
    backbone: BackboneSettings = BackboneSettings()
    adapter: AdapterSettings = AdapterSettings()
    trainer: TrainerSettings = TrainerSettings()
    drift: DriftSettings = DriftSettings()
    logger: LoggerSettings = LoggerSettings()
    seed: int = 0
    objective: str = "avg"  # the metric that a sweep gets back
    label: str | None = None  # names this variant in reports
    continue_from: Path | None = None  # a finished run, whose tasks come first
    earlier_settings: dict[str, Any] | None = None  # that run's, where they differ; picca sets it
    module_dirs: tuple[str, ...] = ()  # where the user's own modules were found; picca sets it


@dataclass(frozen=True)
class Experiment:
    settings: RunSettings
    method: type[Method]
    method_settings: MethodSettings
    typed_keys: tuple[str, ...] = field(default=(), compare=False)  # The command line overrides these.

    def __post_init__(self) -> None:
        track, objective = self.settings.track.name, self.settings.objective
        protocol = protocol_of(self.settings.track)
        if self.method.needs_task_id and not protocol.gives_task_id:
            raise PiccaError(
                f"method={self.method_settings.name} needs a task id, which track={track} does not give."
            )
        if protocol.kind not in (*self.method.kinds, None):
            raise PiccaError(
                f"method={self.method_settings.name} is for {' and '.join(self.method.kinds)} tasks, "
                f"and those of track={track} are {protocol.kind}."
            )
        if reason := self.method.refusal(self.method_settings, protocol):
            raise PiccaError(f"method={self.method_settings.name} is not for track={track}: {reason}.")
        if objective not in protocol.metric_names:
            raise PiccaError(
                f"objective={objective} is not a metric of {track}: {', '.join(protocol.metric_names)}."
                + did_you_mean(objective, protocol.metric_names)
            )

    def fingerprint(self) -> Fingerprint:
        """The part of its fingerprint that needs no data or weights: the settings and the code."""
        code = code_version(self.method, type(protocol_of(self.settings.track)))
        return Fingerprint(settings=defining(self.config()), code=[code])

    def config(self) -> dict[str, Any]:
        """Every setting, defaults included, as JSON values."""
        target = f"{self.method.__module__}.{self.method.__qualname__}"
        method = {"_target_": target, **self.method_settings.model_dump(mode="json")}
        return {**self.settings.model_dump(mode="json"), "method": method}
