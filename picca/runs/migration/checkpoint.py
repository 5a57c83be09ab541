"""A run's checkpoints, from any release."""

from typing import Any


def migrate_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    state = {"modified_modules": [], "trainable": None} | state
    state["inputs"] = {"templates": {}, "outside": {}, "code": []} | state["inputs"]
    return state
