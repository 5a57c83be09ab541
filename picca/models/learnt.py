"""Finding and loading the tensors in which a model differs from its pretrained backbone."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from picca.errors import PiccaError


class Pretrained:
    """Checksums of the frozen tensors. A parameter goes by identity, since wrapping its layer renames it."""

    def __init__(self, model: nn.Module) -> None:
        tensors = _tensors(model).items()
        self._checksums = {_key(name, it): _checksum(it) for name, it in tensors if not it.requires_grad}

    def differing(self, model: nn.Module, prefix: str = "") -> dict[str, Tensor]:
        """Those that train, that a method has added, and that it has changed."""
        return {
            name: tensor
            for name, tensor in _tensors(model).items()
            if name.startswith(prefix) and not self.is_unchanged(name, tensor)
        }

    def has(self, name: str, tensor: Tensor) -> bool:
        return _key(name, tensor) in self._checksums

    def is_unchanged(self, name: str, tensor: Tensor) -> bool:
        known = None if tensor.requires_grad else self._checksums.get(_key(name, tensor))
        return known is not None and known == _checksum(tensor)

    @torch.no_grad()
    def add_(self, weight: nn.Parameter, update: Tensor) -> None:
        """For an update that is saved in another form, so that the weight itself need not be."""
        unchanged = self.is_unchanged("", weight)
        weight.add_(update)
        if unchanged:
            self._checksums[weight] = _checksum(weight)


def resize_like(module: nn.Module, saved: Mapping[str, Tensor], required: set[str], owner: str) -> None:
    """Give each buffer its saved shape, so that state may grow. All else must already fit."""
    own = module.state_dict(keep_vars=True)
    misfits = sorted((saved.keys() - own.keys()) | (required - saved.keys()))
    for name in saved.keys() & own.keys():
        if isinstance(own[name], nn.Parameter) and own[name].shape != saved[name].shape:
            misfits.append(name)
        elif own[name].shape != saved[name].shape:
            path, _, leaf = name.rpartition(".")
            setattr(module.get_submodule(path), leaf, own[name].new_empty(saved[name].shape))
    if misfits:
        raise PiccaError(
            f"The checkpoint and {owner} disagree on {', '.join(misfits[:3])}. Either the method's code has "
            "changed since, or it makes modules or buffers outside __init__, modify_model and grow."
        )


def stored_bytes(*modules: nn.Module) -> int:
    """Of their parameters and buffers, each counted once."""
    return sum(tensor.nbytes for tensor in {it for module in modules for it in _tensors(module).values()})


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    """A tensor that has two names appears once."""
    first_names: dict[Tensor, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first_names.setdefault(tensor, name)
    return {name: tensor for tensor, name in first_names.items()}


def _key(name: str, tensor: Tensor) -> Any:
    return tensor if isinstance(tensor, nn.Parameter) else name


def _checksum(tensor: Tensor) -> int:
    """Of the sums of each row's bits. Integer sums are the same on every device and thread count."""
    words = torch.atleast_2d(tensor.detach()).flatten(1).contiguous()
    words = words.view(torch.uint8 if tensor.element_size() % 4 else torch.int32)
    if not words.numel():
        return 0
    return zlib.crc32(torch.cat([words.sum(1), words[0]]).cpu().numpy().data)  # row 0 shows moved columns
