"""Reading what an earlier release stored. All other code sees the present formats only."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from picca.runs.migration.checkpoint import migrate_checkpoint
from picca.runs.migration.config import migrate_config
from picca.runs.migration.export import migrate_export
from picca.runs.migration.results import migrate_results

Kind = Literal["config", "results", "checkpoint", "export"]

_MIGRATIONS: dict[Kind, Callable[..., dict[str, Any]]] = {
    "config": migrate_config,
    "results": migrate_results,
    "checkpoint": migrate_checkpoint,
    "export": migrate_export,
}


def migrate(kind: Kind, stored: dict[str, Any], *beside: Path) -> dict[str, Any]:
    """The content of a stored file, in the present format. The file itself is never rewritten.

    A checkpoint takes its run's results.json as `beside`, for the counts that an older head did not store.
    """
    return _MIGRATIONS[kind](stored, *beside)
