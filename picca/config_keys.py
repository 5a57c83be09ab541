"""A config as dotted keys, and which of them define an experiment."""

from collections.abc import Iterator, Mapping
from typing import Any

# These keys only set where and how a run executes. All others define the experiment.
FREE_KEYS = (
    "backbone.follow_weights",  # where it makes a difference, the weights' fingerprint shows it
    "backbone.guess_preprocessing",  # likewise
    "continue_from",
    "data.root",
    "data.download",
    "label",
    "logger",
    "method.certificate_device",
    "module_dirs",
    "objective",
    "trainer.accelerator",
    "trainer.checkpoint_every",
    "trainer.deterministic",
    "trainer.devices",
    "trainer.eval_batch_size",
    "trainer.eval_cache_gb",
    "trainer.feature_cache_gb",
    "trainer.hang_timeout",
    "trainer.log_term_gradients",
    "trainer.memo_gb",
    "trainer.micro_batch_size",
    "trainer.workers",
)


def leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def defining(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in leaves(config) if not is_free(key)}


def key_of(override: str) -> str:
    """`trainer.devices`, for `+trainer.devices=8`."""
    return override.partition("=")[0].lstrip("+~")


def is_free(key: str) -> bool:
    return any(within(key, free) for free in FREE_KEYS)


def within(key: str, parent: str) -> bool:
    return f"{key}.".startswith(f"{parent}.")
