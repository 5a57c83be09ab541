"""What a reader must know of a run wherever its scores stand. The marks follow its name in every table."""

from collections.abc import Iterable
from typing import Any

from picca.runs.labels import built_in_method

VALIDATION_SCORES = "validation scores"


def marks(runs: Iterable[dict[str, Any]]) -> str:
    """A suffix for the name of these runs, such as ` [validation scores]`. Most runs have none."""
    return as_suffix(marks_text(runs))


def marks_text(runs: Iterable[dict[str, Any]]) -> str:
    return "; ".join(dict.fromkeys(mark for results in runs for mark in _marks(results)))


def as_suffix(text: str) -> str:
    return f" [{text}]" if text else ""


def is_outdated(results: dict[str, Any]) -> bool:
    """Whether one of picca's methods has since changed in a way that alters its results."""
    method = built_in_method(results["config"]["method"]["_target_"])
    return any(version["revision"] < getattr(method, "revision", 0) for version in results["code"])


def _marks(results: dict[str, Any]) -> list[str]:
    applies = {
        VALIDATION_SCORES: results["config"]["track"]["score_on"] != "test",
        "scored on training images": results["leaks"],
        "outdated revision": is_outdated(results),
        "code changed while it trained": results["code"][1:],
    }
    return [mark for mark, condition in applies.items() if condition]
