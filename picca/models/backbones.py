"""Loading a backbone. Whatever its source, it is a stock open_clip model."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import open_clip
from torch import Tensor

from picca.errors import PiccaError, did_you_mean, first_line
from picca.models import transformers_format
from picca.models.lite import lite_folder
from picca.seeds import seeded
from picca.settings import Settings

ARCHITECTURES = Path(__file__).parent / "architectures"
RANDOM = "random"
PRESETS = ("vit_b16", "vit_b32", "vit_l14", "vit_l14_336", "lite", "debug")

open_clip.add_model_config(ARCHITECTURES)


class BackboneSettings(Settings):
    name: str = "vit_b16"
    model: str = "ViT-B-16"  # an open_clip name, hf-hub:ORG/NAME, a folder, or picca-lite
    pretrained: str | None = "openai"  # a tag, a file or "random"; null for a model that has its own weights
    quick_gelu: bool | None = None


class Backbone(NamedTuple):
    model: Any
    tokenizer: Callable[[list[str]], Tensor]
    config: dict[str, Any] | None = None  # open_clip's description of the architecture


def load_backbone(settings: BackboneSettings) -> Backbone:
    """Load a backbone. Unlike open_clip, never fall back on random weights unless `pretrained="random"`."""
    random = settings.pretrained == RANDOM
    name = _open_clip_name(settings, random)
    has_own_weights = name.startswith(("local-dir:", "hf-hub:"))
    if has_own_weights and not random and settings.pretrained is not None:
        raise PiccaError(f"{settings.model} has its own weights. Set backbone.pretrained=null to use them.")
    if name.startswith("local-dir:") and transformers_format.is_transformers_folder(
        Path(name.removeprefix("local-dir:"))
    ):
        return _from_transformers(Path(name.removeprefix("local-dir:")), settings)
    if not has_own_weights and not random:
        _check_weights_exist(name, settings.pretrained)
    quick_gelu = bool(settings.quick_gelu) if has_own_weights else _uses_quick_gelu(name, settings)
    try:
        # Checkpoints hold only what trains, so random weights must be the same in every run.
        with seeded("random backbone"), _quiet_open_clip():
            model = open_clip.create_model(
                name,
                pretrained=None if random else settings.pretrained,
                load_weights=not random,
                require_pretrained=not random,
                pretrained_text=False,
                force_quick_gelu=quick_gelu,
            )
            config = open_clip.get_model_config(name) | ({"quick_gelu": True} if quick_gelu else {})
            return Backbone(model.eval(), open_clip.get_tokenizer(name), config)
    except Exception as error:  # open_clip passes on whatever the hub, torch or transformers raise
        raise PiccaError(
            f"Cannot load the weights of {settings.model}: {first_line(error)}\n"
            "Check the connection to huggingface.co, or give a weights file as backbone.pretrained=FILE. "
            "backbone.pretrained=random runs without weights."
        ) from error


def _from_transformers(folder: Path, settings: BackboneSettings) -> Backbone:
    try:
        with seeded("random backbone"):
            model, config = transformers_format.load(folder, settings.pretrained != RANDOM)
    except PiccaError:
        raise
    except Exception as error:  # transformers raises anything from OSError to SafetensorError
        raise PiccaError(f"Cannot load the transformers model in {folder}: {first_line(error)}") from error
    if settings.quick_gelu not in (None, config["quick_gelu"]):
        raise PiccaError(f"{folder} names its own activation. Set backbone.quick_gelu=null.")
    return Backbone(model, open_clip.SimpleTokenizer(context_length=model.context_length), config)


def _open_clip_name(settings: BackboneSettings, random: bool) -> str:
    model = settings.model
    if model == "picca-lite" and not random:
        return f"local-dir:{lite_folder()}"
    if model.startswith(("local-dir:", "hf-hub:")) or model in open_clip.list_models():
        return model
    if model.replace("/", "-") in open_clip.list_models():  # OpenAI's spelling, ViT-B/16
        return model.replace("/", "-")
    if (folder := Path(model).expanduser()).is_dir():
        return f"local-dir:{folder}"
    raise PiccaError(
        f"The backbone {model!r} is not a preset ({', '.join(PRESETS)}), an open_clip model or a folder."
        + did_you_mean(model, [*PRESETS, *open_clip.list_models()])
    )


def _check_weights_exist(name: str, pretrained: str | None) -> None:
    if pretrained and (open_clip.get_pretrained_cfg(name, pretrained) or Path(pretrained).is_file()):
        return
    cause = f"{pretrained!r} is neither a file nor a tag of {name}" if pretrained else f"{name} needs weights"
    choices = ", ".join([*open_clip.list_pretrained_tags_by_model(name), RANDOM])
    raise PiccaError(f"{cause}. Set backbone.pretrained to a weights file, or to one of: {choices}.")


def _uses_quick_gelu(name: str, settings: BackboneSettings) -> bool:
    """Whether to use QuickGELU. OpenAI's weights lose 4 points under open_clip's default, GELU."""
    if settings.quick_gelu is not None:
        return settings.quick_gelu
    tags = open_clip.list_pretrained_tags_by_model(name)
    by_tag = {tag: open_clip.get_pretrained_cfg(name, tag).get("quick_gelu", False) for tag in tags}
    if settings.pretrained == RANDOM:
        return by_tag.get("openai", False)
    if tagged := open_clip.get_pretrained_cfg(name, settings.pretrained):
        return tagged.get("quick_gelu", False)
    if len(set(by_tag.values())) > 1:
        raise PiccaError(
            f"{settings.pretrained} does not say which activation it was trained with, and {name} has two. "
            "Set backbone.quick_gelu=true for OpenAI's weights, or false for LAION's and DataComp's."
        )
    return any(by_tag.values())


@contextmanager
def _quiet_open_clip() -> Iterator[None]:
    """Silence open_clip, which logs each error before raising it and warns of requested random weights."""
    logger = logging.getLogger("open_clip")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
