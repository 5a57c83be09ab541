"""Every method on two emulated GPUs, with batches that leave one of them without rows."""

import pytest

from benchmarks.device_agreement import compare_with_a_cpu
from tests import emulated_gpu, runs

pytestmark = emulated_gpu.required


@pytest.mark.parametrize("methods", [runs.METHODS[start::4] for start in range(4)], ids=" ".join)
def test_every_method_on_two_gpus_agrees_with_one_cpu(methods, processes):
    found = emulated_gpu.call(processes, compare_with_a_cpu, methods, 2, "cuda")
    assert {name: str(error) for name, error in found.items() if isinstance(error, Exception)} == {}
    assert {name: gaps for name, gaps in found.items() if gaps.loss > 1e-4 or gaps.score} == {}


def test_the_default_precision_on_two_gpus_stays_near_float32(processes):
    found = emulated_gpu.call(processes, compare_with_a_cpu, ["picca", "picca_head"], 2, "cuda", "auto")
    assert {name: str(error) for name, error in found.items() if isinstance(error, Exception)} == {}
    assert all(1e-5 < gaps.loss < 0.1 for gaps in found.values()), found
