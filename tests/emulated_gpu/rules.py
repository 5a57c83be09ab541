"""What CUDA refuses and a CPU accepts, after torch's source and documentation."""

import os

import torch
from torch import Tensor

from tests.emulated_gpu.memory import CPU

# fmt: off
CROSSES_DEVICES = {"copy_", "_to_copy", "_foreach_copy_", "_has_compatible_shallow_copy_type", "is_same_size"}
INDEXES = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index"}
TAKES_CPU_SCALARS = {
    "masked_fill", "masked_fill_", "fill_", "fill", "index_fill", "index_fill_", "where",
    "floor_divide", "floor_divide_", "rsub", "eq_", "ne_", "lt_", "gt_", "le_", "ge_",
}
NO_CPU_SCALARS = {"clamp", "clamp_", "threshold_backward"}
NO_INTEGERS = {"mm", "bmm", "addmm", "addmm_", "baddbmm", "mv", "addmv", "dot", "convolution"}
NOT_DETERMINISTIC = {  # from the docstring of torch.use_deterministic_algorithms
    "avg_pool3d_backward", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward", "put_", "histc",
    "adaptive_max_pool2d_backward", "upsample_linear1d_backward", "upsample_bicubic2d_backward",
    "_upsample_bicubic2d_aa_backward", "_upsample_bilinear2d_aa_backward", "nll_loss2d_forward",
    "reflection_pad1d_backward", "reflection_pad2d_backward", "grid_sampler_2d_backward",
    "_ctc_loss_backward",
}
# fmt: on
_initialised_in = None  # the id of the one process that may use the device


def initialise_cuda():
    global _initialised_in
    _initialised_in = os.getpid()


def refuse(message):
    raise RuntimeError(f"[emulated GPU] {message}")


def check(operator, name, args, kwargs, leaves):
    """Raise if CUDA would refuse this call. `leaves` are its arguments, flattened."""
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    if os.getpid() != _initialised_in:
        refuse(f"{name}: cannot re-initialize CUDA in a forked subprocess")
    if name in INDEXES:
        _check_indexing(name, *args)
    elif name not in CROSSES_DEVICES:
        _check_one_device(operator, name, args, tensors)
    if any(isinstance(leaf, torch.Generator) for leaf in leaves):
        refuse(f"{name}: expected a 'cuda' device type for generator but found 'cpu'")
    if name in NO_INTEGERS and not tensors[0].is_floating_point():
        refuse(f"{name} is not implemented on CUDA for {tensors[0].dtype}")
    if name == "linalg_lstsq" and kwargs.get("driver") not in (None, "gels"):
        refuse("linalg_lstsq: `driver` other than `gels` is not supported on CUDA")
    if name == "native_layer_norm" and args[2] is not None and args[0].dtype != args[2].dtype:
        refuse(f"layer_norm: expected scalar type {args[0].dtype} but found {args[2].dtype}")
    if name == "_to_copy" and kwargs.get("device") == CPU and kwargs.get("non_blocking"):
        refuse("a non-blocking copy to the host is read before it has arrived")
    if name.startswith("_fused_") and name.endswith("_") and isinstance(args[0], list):
        _check_fused_optimiser(name, args[:4])
    if torch.are_deterministic_algorithms_enabled() and (
        name in NOT_DETERMINISTIC
        or (name == "bincount" and len(tensors) > 1)
        or (name in ("median", "nanmedian") and len(args) > 1)
        or (name.startswith("scatter_reduce") and "prod" in leaves)
    ):
        refuse(f"{name} does not have a deterministic implementation on CUDA")


def _check_indexing(name, indexed, indices, values=None, *_):
    if indexed.is_cpu and any(index is not None and index.is_cuda for index in indices):
        refuse(f"{name}: indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    if values is not None and values.device != indexed.device and (values.ndim or indexed.is_cpu):
        refuse(f"{name}: the values are on {values.device}, and the tensor is on {indexed.device}")


def _check_one_device(operator, name, args, tensors):
    """Only a pointwise operator may mix devices, and only to read a CPU scalar."""
    on_cpu = [tensor for tensor in tensors if tensor.is_cpu]
    if len(on_cpu) in (0, len(tensors)):
        return
    pointwise = torch.Tag.pointwise in operator.tags or name.startswith("_foreach")
    takes_scalars = (pointwise or name in TAKES_CPU_SCALARS) and name not in NO_CPU_SCALARS
    writes_to_cpu = name.endswith("_") and isinstance(args[0], Tensor) and args[0].is_cpu
    if writes_to_cpu or not takes_scalars or any(tensor.ndim for tensor in on_cpu):
        refuse(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")


def _check_fused_optimiser(name, lists):
    def layout(tensor):
        strides = zip(tensor.shape, tensor.stride(), strict=True)
        return tensor.dtype, tuple(stride for size, stride in strides if size > 1)

    for of_one_parameter in zip(*filter(None, lists), strict=True):
        if len(set(map(layout, of_one_parameter))) > 1:
            refuse(f"{name}: params, grads and their state must have the same dtype, device, and layout")
