"""Running the device's kernels on the CPU."""

from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as cpu_attention
from torch.utils._python_dispatch import TorchDispatchMode

from tests.emulated_gpu import rules
from tests.emulated_gpu.memory import CPU, on_device, on_host

GENERATOR = torch.Generator()  # the device's own default generator


class RunOnHost(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), operator.overloadpacket.__name__
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        leaves, target = _leaves([*args, *kwargs.values()]), kwargs.get("device")
        reads_device = any(isinstance(leaf, Tensor) and leaf.is_cuda for leaf in leaves)
        writes_device = reads_device if target is None else target.type == "cuda"
        if not reads_device and not writes_device:
            return operator(*args, **kwargs)
        if name == "set_":
            return _set_storage(*args)
        if torch.Tag.inplace_view in operator.tags and name not in ("resize_", "resize_as_"):
            return operator(*args, **kwargs)  # only the strides change
        rules.check(operator, name, args, kwargs, leaves)
        originals = {}  # by the id of their alias

        def to_host(value):
            if isinstance(value, Tensor):
                alias = on_host(value) if value.is_cuda else value
                originals[id(alias)] = value
                return alias
            return CPU if isinstance(value, torch.device) and value.type == "cuda" else value

        def from_host(value):
            if not isinstance(value, Tensor):
                return value
            if (original := originals.get(id(value))) is None:
                return on_device(value) if writes_device else value
            if original.is_cuda and (
                original.shape != value.shape or original.data_ptr() != value.data_ptr()
            ):
                original.data = on_device(value)  # an `out` that was resized
            return original

        args, kwargs = mapped(to_host, args), {key: mapped(to_host, value) for key, value in kwargs.items()}
        if name == "_linalg_svd":
            kwargs.pop("driver", None)
        if name in ("_softmax", "_log_softmax") and args[2]:  # half_to_float, which a CPU lacks
            args = args[0].float(), args[1], False
        with _device_generator() if torch.Tag.nondeterministic_seeded in operator.tags else nullcontext():
            return mapped(from_host, operator(*args, **kwargs))


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """Choosing a fused kernel would ask the driver. This has the fused kernels' casts and checks."""
    if not query.is_cuda:
        return cpu_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if torch.is_autocast_enabled("cuda"):
        query, key, value, attn_mask = map(_autocast, (query, key, value, attn_mask))
    if not query.dtype == key.dtype == value.dtype:
        rules.refuse("attention: query, key and value must have the same dtype")
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
    with torch.autocast("cuda", enabled=False):
        unfused = torch.ops.aten._scaled_dot_product_attention_math
        return unfused(query, key, value, attn_mask, dropout_p, is_causal, **options)[0]


def mapped(function, value):
    """Apply `function` inside lists and tuples. An operator's arguments need no slower, general pytree."""
    if isinstance(value, list | tuple):
        return type(value)([mapped(function, item) for item in value])
    return function(value)


def _leaves(values):
    return [leaf for value in values for leaf in (value if isinstance(value, list | tuple) else [value])]


def _autocast(tensor):
    casts = tensor is not None and tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype("cuda")) if casts else tensor


def _set_storage(tensor, source, *layout):
    if isinstance(source, Tensor):
        source, layout = source.untyped_storage(), (source.storage_offset(), source.shape, source.stride())
    tensor.data = on_device(torch.empty(0, dtype=tensor.dtype).set_(source.host, *layout))
    return tensor


@contextmanager
def _device_generator():
    host_state = torch.get_rng_state()
    torch.set_rng_state(GENERATOR.get_state())
    try:
        yield
    finally:
        GENERATOR.set_state(torch.get_rng_state())
        torch.set_rng_state(host_state)
