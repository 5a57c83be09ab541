"""Tensors on the device and on the host that share their memory."""

import weakref

import torch

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
_device_storages = weakref.WeakValueDictionary()  # by host storage, so that views share one storage


def on_host(tensor):
    """Return a CPU alias of a device tensor."""
    storage = tensor.untyped_storage()
    host = storage.host if hasattr(storage, "host") else torch.UntypedStorage(0)
    alias = torch.empty(0, dtype=tensor.dtype)
    return alias.set_(host, tensor.storage_offset(), tensor.shape, tensor.stride())


def on_device(tensor):
    """Return a device alias of a CPU tensor."""
    layout = {"size": tensor.shape, "stride": tensor.stride(), "storage_offset": tensor.storage_offset()}
    metadata = {"dtype": tensor.dtype, "device": GPU, **layout}
    storage = device_storage(tensor.untyped_storage())
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(metadata, storage)


def device_storage(host):
    storage = _device_storages.get(host._cdata)
    if storage is None or storage.data_ptr() != host.data_ptr():
        storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), GPU, host.nbytes())
        storage.host = host  # keeps the memory alive
        _device_storages[host._cdata] = storage
    return storage
