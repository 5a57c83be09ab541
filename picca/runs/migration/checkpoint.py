"""A run's checkpoints, from any release."""

from typing import Any

from picca.runs.fingerprint import data_digests
from picca.runs.migration.results import unrecorded_code


def migrate_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if "fingerprint" in state:
        return state
    inputs = state.pop("inputs")
    absent: dict[str, Any] = {"modified_modules": [], "trainable": None, "precision": None}
    return absent | state | {"fingerprint": _fingerprint(inputs)}


def _fingerprint(inputs: dict[str, Any]) -> dict[str, Any]:
    data = {}
    for name, splits in inputs["data"].items():
        data[name] = data_digests(splits, {"templates": inputs.get("templates", {}).get(name)})
        if "templates" not in inputs:
            del data[name]["templates"]
    return {
        "data": data,
        "outside_data": inputs.get("outside", {}),
        "signature": inputs["backbone"],
        "code": unrecorded_code(None, inputs.get("code", [])),
    }
