"""An export's picca.json, from any release."""

from typing import Any

from picca.runs.migration.classes import with_class_ids


def migrate_export(description: dict[str, Any]) -> dict[str, Any]:
    """The run inside an export of version 1 names its pretrained backbone, which the export may not hold."""
    if description["format_version"] > 1:
        return description
    return {"format_version": 2, "outline": with_class_ids(description["outline"]), "holds_pretrained": False}
