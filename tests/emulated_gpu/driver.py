"""Answering the questions that torch would put to the driver and to NCCL."""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

import picca.models.attention
from tests.emulated_gpu import rules
from tests.emulated_gpu.kernels import GENERATOR, RunOnHost, attention, mapped
from tests.emulated_gpu.memory import device_storage, on_host

NAME = "Emulated GPU"


def install(gpus):
    """Add the device for the rest of this process."""
    rules.initialise_cuda()
    torch._C._ensureCUDADeviceGuardSet()  # as FakeTensorMode does without a GPU
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device=) then goes through the dispatcher
    torch.autograd.set_multithreading_enabled(False)
    torch.backends.cudnn.enabled = False
    for module in (torch.nn.functional, picca.models.attention):
        module.scaled_dot_product_attention = attention
    _answer_for_the_driver(gpus)
    _keep_to_host_memory()
    _let_autograd_run()
    _emulate_nccl()
    RunOnHost().__enter__()


def _answer_for_the_driver(gpus):
    answers = {
        "is_available": True,
        "device_count": gpus,
        "current_device": 0,
        "is_bf16_supported": True,
        "get_device_name": NAME,
        "get_device_capability": (9, 0),
        "get_arch_list": ["sm_90"],
        "get_device_properties": SimpleNamespace(name=NAME, major=9, minor=0, total_memory=80 * 2**30),
        "max_memory_allocated": 0,
        "is_current_stream_capturing": False,
        **dict.fromkeys(
            ("_lazy_init", "set_device", "synchronize", "empty_cache", "reset_peak_memory_stats")
        ),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    torch.cuda.default_generators = (GENERATOR,) * gpus
    torch.cuda.get_rng_state = lambda device=None: GENERATOR.get_state()
    torch.cuda.set_rng_state = lambda state, device=None: GENERATOR.set_state(state)
    torch.cuda.manual_seed = torch.cuda.manual_seed_all = GENERATOR.manual_seed
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda self: None


def _keep_to_host_memory():
    """Replace the calls that would reach CUDA's allocator without passing the dispatch mode."""
    clone, empty, describe = torch.UntypedStorage.clone, torch.empty, Tensor.__repr__
    torch.accelerator.is_available = lambda: False  # DataLoader then pins nothing
    torch.empty = lambda *args, pin_memory=False, **kwargs: empty(*args, **kwargs)  # for other threads
    torch.UntypedStorage.clone = lambda self: (  # for copy.deepcopy
        device_storage(self.host.clone()) if hasattr(self, "host") else clone(self)
    )
    Tensor.__repr__ = lambda self: f"cuda:{describe(self.detach().cpu())}" if self.is_cuda else describe(self)


def _let_autograd_run():
    """`backward` asks C++'s CUDAHooks::hasPrimaryContext, which needs a driver. Make it answer no."""
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
    get_hooks = library._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    hooks, word = get_hooks(), ctypes.sizeof(ctypes.c_void_p)
    # A copy of the object's table of virtual methods, with the two words that come before it.
    table = (ctypes.c_void_p * 128).from_buffer_copy(ctypes.string_at(hooks[0] - 2 * word, 128 * word))
    answer_no = ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: False)
    table[2 + 4] = ctypes.cast(answer_no, ctypes.c_void_p)  # after two destructors, isBuilt and isAvailable
    hooks[0] = ctypes.addressof(table) + 2 * word
    for kept in (table, answer_no):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))


def _emulate_nccl():
    """gloo carries the data, and NCCL's conditions apply: see check_gpu_single_tensor in torch's source."""
    init_process_group, group = dist.init_process_group, SimpleNamespace(backend=None)

    def init_with_gloo(backend=None, *args, device_id=None, **kwargs):
        group.backend = backend
        init_process_group("gloo", *args, **kwargs)

    def strict(collective):
        def to_host(value):
            if not isinstance(value, Tensor):
                return value
            if group.backend == "nccl" and not (value.is_cuda and value.is_contiguous()):
                rules.refuse(f"NCCL's {collective.__name__} needs contiguous CUDA tensors")
            return on_host(value) if value.is_cuda else value

        def call(*args, **kwargs):
            with _disable_current_modes():
                options = {key: mapped(to_host, value) for key, value in kwargs.items()}
                return collective(*mapped(to_host, args), **options)

        return call

    dist.init_process_group = init_with_gloo
    for name in ("all_reduce", "all_gather", "broadcast"):
        setattr(dist, name, strict(getattr(dist, name)))
