"""Which runs the study is made of."""

import json
from pathlib import Path
from typing import Any, NamedTuple

RESULTS = Path(__file__).parent / "results"

MAIN_METHODS = ("finetune", "feature_l2", "lwf", "picca", "picca_plus")
OTHER_METHODS = ("wise_ft", "mod_x", "c_clip", "ctp", "zscl", "zaf", "rail", "joint")
EXPERIMENTS = ("mini_mtil", "mini_xtail", "mini_vlcl", "mini_construct_vl", "mini_tic")
SEEDS = (0, 1, 2)
REVERSED = {"experiment": "mini_mtil", "track.tasks": "[oxford_pets,mnist,eurosat,dtd,cifar100,caltech101]"}

# A shorter sequence, scored on validation rows. The best Last wins.
TUNING = {
    "experiment": "mini_mtil",
    "tuned": "none",
    "track.score_on": "val",
    "track.tasks": "[caltech101,eurosat,mnist]",
}

Setting = dict[str, Any]


def _each(key: str, *values: float, **fixed: Any) -> list[Setting]:
    return [{**fixed, key: value} for value in values]


def _rate(rate: float) -> Setting:
    return {"trainer.lr_image": rate, "trainer.lr_text": rate}


def _picca(times: float, **readings: Any) -> Setting:
    """The paper's weights, all multiplied."""
    weights = {"lambda_spectral": times, "lambda_subspace": times, "lambda_invariance": round(times / 5, 6)}
    return {f"method.{key}": value for key, value in (weights | readings).items()}


def _plus(embeddings: float, layers: float, **others: float) -> Setting:
    weights = {"lambda_embeddings": embeddings, "lambda_layers": layers, **others}
    return {f"method.{key}": value for key, value in weights.items()}


# Three settings for each method. PI-CCA also gets its other readings.
CANDIDATES: dict[str, list[Setting]] = {
    "finetune": [_rate(rate) for rate in (5e-4, 1e-3, 2e-3)],
    "feature_l2": _each("method.weight", 0.7, 2, 6),
    "lwf": _each("method.weight", 0.1, 0.3, 1),
    "picca": [
        *map(_picca, (0.1, 1, 10)),
        _picca(0.03, covariance="batch"),
        _picca(100, view_covariance="running"),
        _picca(3, view_covariance="running", beta=0.1, alpha=0.1),
        _picca(1, refresh="text"),
    ],
    "picca_plus": [_plus(4, 100), _plus(4, 500), _plus(1.5, 500)],
    "wise_ft": _each("method.share", 0.3, 0.5, 0.8),
    "mod_x": _each("method.weight", 2, 6, 20),
    "c_clip": _each("method.weight", 0.1, 0.3, 1),
    "ctp": _each("method.weight", 1, 3, 10),
    "zscl": _each("method.l2_weight", 0.01, 0.1, 1, **{"method.average_every": 5}),
    "zaf": _each("method.weight", 0.3, 1, 3),
    "rail": _each("method.dual_ridge", 1e-3, 1e-2, 1e-1),
    "joint": [_rate(rate) for rate in (1e-3, 2e-3, 4e-3)],
}

# Also on validation rows, to answer a question. None can be chosen.
_LONG = {"trainer.steps_per_task": 150}  # longer than 1 / β
PROBES: dict[str, list[Setting]] = {
    "finetune": [_LONG],
    "picca": [_LONG],
    "picca_plus": [_plus(4, 0), _plus(0, 500), _plus(4, 500, lambda_invariance=0)],
}


class Job(NamedTuple):
    name: str
    settings: Setting

    @property
    def file(self) -> Path:
        return RESULTS / f"{self.name}.json"

    @property
    def table(self) -> str:
        return self.file.parent.name

    @property
    def overrides(self) -> list[str]:
        return [f"{key}={value}" for key, value in self.settings.items()]


def tuning_jobs(method: str, probes: bool = False) -> list[Job]:
    kind, settings = ("probe", PROBES.get(method, [])) if probes else ("tuning", CANDIDATES[method])
    return [
        Job(f"{kind}/{method}-{number}", {**TUNING, "method": method, **setting})
        for number, setting in enumerate(settings)
    ]


def best_setting(method: str) -> Setting | None:
    """Once all of its candidates have run."""
    jobs = tuning_jobs(method)
    if not all(job.file.exists() for job in jobs):
        return None
    scores = [json.loads(job.file.read_bytes())["metrics"]["last"] for job in jobs]
    return CANDIDATES[method][scores.index(max(scores))]


def test_jobs() -> list[Job]:
    """They take each method's settings from configs/tuned/mini, as a user's own run does."""
    runs = [("mini_mtil", method, seed) for seed in SEEDS for method in MAIN_METHODS]
    runs += [("mini_mtil", method, 0) for method in OTHER_METHODS]
    runs += [(experiment, method, 0) for experiment in EXPERIMENTS[1:] for method in MAIN_METHODS]
    jobs = [
        Job(f"{experiment}/{method}-seed{seed}", {"experiment": experiment, "method": method, "seed": seed})
        for experiment, method, seed in runs
    ]
    return jobs + [
        Job(f"reversed/{method}-seed0", {**REVERSED, "method": method, "seed": 0})
        for method in ("finetune", "feature_l2", "picca_plus")
    ]
