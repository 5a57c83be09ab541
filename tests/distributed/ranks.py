"""What the ranks do in the tests of collectives. It is a module of its own so that they can import it."""

import torch
from torch import nn

from picca.distributed.replicas import require_same_inputs, require_same_weights
from picca.distributed.spawn import spawn
from picca.errors import PiccaError


def on_two_gpus(work):
    return spawn(work, 2, "cuda")


def exchange_odd_layouts(world):
    """Rank 0 gives [[0, 1, 2], [3, 4, 5]] and rank 1 ten times that, in each layout."""
    found = {}
    for layout in ("column-major", "strided", "on the host", "with a gradient"):
        values = torch.arange(6.0, device=world.device).view(2, 3) * 10**world.rank
        tensor = {
            "column-major": values.T.contiguous().T,
            "strided": torch.stack([values, values], -1)[..., 0],
            "on the host": values.cpu(),
            "with a gradient": values.clone().requires_grad_(),
        }[layout]
        gathered = world.gather(tensor[: 2 * world.rank], [0, 2]).tolist()
        world.sum_(tensor)
        found[layout] = tensor.tolist(), gathered
    return found


def reduce_a_column_major_tensor_directly(world):
    torch.distributed.all_reduce(torch.ones(3, 2, device=world.device).T)


def compare_replicas(world):
    """The message, or None, for each way in which rank 1 may differ from rank 0."""

    def refusal(check, *arguments):
        try:
            return check(world, *arguments)
        except PiccaError as error:
            return str(error)

    changes = {
        "same": lambda weight: weight,
        "rounded": lambda weight: weight.nextafter(weight + 1),
        "one value": lambda weight: weight.index_put((torch.tensor(3), torch.tensor(5)), weight.new_ones(())),
        "rows swapped": lambda weight: weight.flip(0),
        "negated": lambda weight: -weight,
    }
    found = {}
    for name, change in changes.items():
        layer = nn.Linear(16, 8, bias=False)
        weight = torch.randn(8, 16, generator=torch.Generator().manual_seed(0))
        layer.weight.data = change(weight) if world.rank else weight
        found[name] = refusal(require_same_weights, "after dtd", layer.to(world.device))
    found["same inputs"] = refusal(require_same_inputs, {"data": {"dtd": "a"}, "code": "c"})
    found["stale data"] = refusal(require_same_inputs, {"data": {"dtd": "ab"[world.rank]}, "code": "c"})
    return found
