"""A run's display name, which distinguishes variants from the published method."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from picca.errors import PiccaError
from picca.methods.base import Method
from picca.plugins import import_class


def run_label(config: dict[str, Any]) -> str:
    found = ", ".join(f"{key}={value}" for key, value in departures(config).items())
    return (config["label"] or config["method"]["name"]) + (f" ({found})" if found else "")


def departures(config: dict[str, Any]) -> dict[str, Any]:
    """The method's non-default settings that the run's name must show. Empty if it has a custom label."""
    options = dict(config["method"])
    settings = settings_class(options.pop("_target_"))
    if settings and config["label"] in (None, options["name"]):
        with suppress(ValidationError):  # settings from another version of the code
            return settings(**options).departures()
    return {}


def settings_class(target: str) -> Any:
    """The method's Settings class, or None."""
    return getattr(built_in_method(target), "Settings", None)


def built_in_method(target: str) -> Any:
    """The method's class, or None. `target` may be untrusted, so only picca's own are imported."""
    if target.startswith("picca.methods."):
        with suppress(PiccaError):  # a method from another version of the code
            return import_class(target, Method, "method._target_")
    return None
