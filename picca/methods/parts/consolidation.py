"""Keeping only a share of each task's update."""

from typing import Any

import torch
from torch import Tensor, nn

from picca.methods.base import Run
from picca.methods.parts.snapshot import Snapshot
from picca.models.adapters import lora_layers
from picca.models.lora import ADAPTER
from picca.seeds import seeded


class Consolidation(nn.Module):
    """weights = start + share x (weights - start).

    Under LoRA that is the product BA, and not each factor: it is added to the frozen weight, and a fresh
    adapter begins. The state holds each task's adapter, and loading it adds them again, in the same order.
    """

    finished: Tensor

    def __init__(self, run: Run, share: float) -> None:
        super().__init__()
        self._layers, self._share, self._seed = lora_layers(run.encoder.model), share, run.seed
        self.start = Snapshot(run)
        self.adapters: Any = nn.ModuleList(Snapshot(run) for _ in run.track.tasks if self._layers)
        self.register_buffer("finished", torch.tensor(0))
        self._merged = 0  # how many of them the model's frozen weights hold
        self.register_load_state_dict_post_hook(lambda module, _: module._merge())

    def end_task(self) -> None:
        if self._layers:
            self.adapters[int(self.finished)].take()
        self.finished += 1
        self._merge()
        self.start.take(self._share)
        self.start.restore()
        with seeded(self._seed, "fresh adapters", int(self.finished), device=self.finished.device):
            for layer in self._layers.values():
                layer.reset_lora_parameters(ADAPTER, True)
        self.start.take()

    @torch.no_grad()
    def _merge(self) -> None:
        for adapter in self.adapters[self._merged : int(self.finished)]:
            with adapter.applied():
                for layer in self._layers.values():
                    layer.get_base_layer().weight.add_(layer.get_delta_weight(ADAPTER), alpha=self._share)
            self._merged += 1
