"""Workers that decode batches."""

import resource
import signal
import threading

import pytest
import torch

from picca.data.loading import prefetched

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def deadline():
    """Fails a test that hangs."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The trainer is still waiting."))
    signal.alarm(60)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


def batch(number):
    pixels = torch.arange(3 * 2**18).reshape(1, 512, 512, 3).add(number).to(torch.uint8).permute(0, 3, 1, 2)
    return {"pixels": pixels, "features": torch.full((2,), number, dtype=torch.bfloat16)}


def batch_without_room(number):
    """Shared memory is made of files, so this limit fails it as a full /dev/shm does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
    return batch(number)


@pytest.mark.parametrize(("load", "shared"), [(batch, True), (batch_without_room, False)])
def test_batches_arrive_whether_or_not_shared_memory_has_room(load, shared, deadline):
    with prefetched(load, range(6), workers=2) as stream:
        loaded = list(stream)
    torch.testing.assert_close(loaded, list(map(batch, range(6))), rtol=0, atol=0, check_stride=True)
    assert [each["pixels"].is_shared() for each in loaded] == [shared] * 6


def test_a_batch_that_cannot_be_sent_is_an_error_and_not_a_hang(deadline):
    with (
        pytest.raises(TypeError, match="pickle"),
        prefetched(lambda _: threading.Lock(), [0, 1], 1) as stream,
    ):
        next(stream)
