"""A run's disclosure: as results.json holds it, and as table cells."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from picca.data.datasets import DataSettings
from picca.methods.base import Method, MethodSettings
from picca.tracks.protocols import Protocol

UNDECLARED = "not declared"


def declared(
    method: type[Method], settings: MethodSettings, protocol: Protocol, data: DataSettings
) -> dict[str, Any]:
    if (disclosure := method.disclose(settings, protocol, data)) is None:
        return {"task_id": True} if method.needs_task_id else {}
    return asdict(replace(disclosure, task_id=disclosure.task_id or method.needs_task_id))


def disclosure_cells(runs: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Of runs that differ in their seed alone."""
    found = max((results["disclosure"] for results in runs), key=lambda it: "state_mb" in it)
    needs = {"task_id": "task id", "single_domain_batches": "single-domain batches"}
    unknown = None if "keeps" in found else UNDECLARED
    return {
        "Keeps": found.get("keeps", UNDECLARED),
        "State, MB": _sizes(found.get("state_mb")),
        "Grows with": found.get("grows_with", UNDECLARED),
        "Outside data": found.get("outside_data") or unknown or "none",
        "Tests need": ", ".join(it for key, it in needs.items() if found.get(key)) or unknown or "nothing",
    }


def disclosure_line(results: dict[str, Any]) -> str:
    return " ".join(f"{name}: {cell}." for name, cell in disclosure_cells([results]).items())


def caveat_suffix(results: dict[str, Any]) -> str:
    """For the method's name, wherever a score stands beside it."""
    return f" ({caveat})" if (caveat := results["disclosure"].get("caveat")) else ""


def _sizes(megabytes: Sequence[float | None] | None) -> str:
    """After the first task and after the last."""
    known = [f"{size:,.1f}" for size in megabytes or () if size is not None]
    return " to ".join(dict.fromkeys([known[0], known[-1]])) if known else "not recorded"
