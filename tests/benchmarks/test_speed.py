"""The benchmark's sides must do the same work, or their times would mean nothing."""

import pytest
import torch

from benchmarks.speed import sides
from benchmarks.speed.counting import Counts
from picca.testing import toy_data
from tests import runs


def test_the_literal_certificate_gives_our_losses():
    literal, ours = (sides.certificate(flag, torch.float64, batch=200, dim=256) for flag in (True, False))
    for step in range(3):
        assert literal(step)() == pytest.approx(ours(step)(), rel=1e-8)


@pytest.mark.parametrize("track", ["mtil", "vlcl"])
def test_the_ordinary_loop_has_our_task_loss(track, data_root):
    overrides = runs.toy(data_root, "method=finetune", track=track)
    ours = sides.our_step(overrides)(0)()["loss/task"]
    assert sides.ordinary_step(overrides, literal=False)(0)() == pytest.approx(ours, rel=1e-5)


def test_the_warm_step_has_the_uncached_and_the_stock_loss(data_root):
    top = "adapter.image_blocks=1", "adapter.text_blocks=1", "trainer.image_views=2"
    overrides = runs.toy(data_root, "method=finetune", *top)
    stock = sides.ordinary_step(overrides, literal=False, loading=True)(0)()
    for cache in (0, 1):
        ours = sides.our_step([*overrides, f"trainer.feature_cache_gb={cache}"], loading=True)(0)()
        assert ours["loss/task"] == pytest.approx(stock, rel=1e-5)


def test_the_stock_evaluation_has_our_scores(data_root):
    overrides = runs.toy(data_root, "method=finetune")
    assert sides.ordinary_evaluations(overrides)(0)() == pytest.approx(sides.our_evaluations(overrides)(0)())


def test_the_counts_are_of_waits_for_tensors_that_would_be_on_a_gpu():
    weight, host, gpu = torch.eye(3), torch.arange(2), torch.device("cpu")
    with Counts([weight]) as counts:
        host.sum().item(), weight[host.to(gpu, non_blocking=True)], torch.linalg.cholesky_ex(weight)
        assert not counts.waits.total()
        (
            (2 * weight).sum().item(),
            weight[host],
            host.to(gpu).tolist(),
            torch.linalg.eigh(weight.expand(4, 3, 3)),
        )
    assert dict(counts.waits) == {"item": 1, "index": 1, "to": 1, "tolist": 1, "linalg_eigh": 1}
    assert (counts.decompositions, counts.matrices) == (2, 5)


def test_a_retrieval_step_of_picca_seldom_waits(tmp_path):
    toy_data.write_dataset(tmp_path / "photos", toy_data.captioned, sizes=[("train", 800), ("test", 2)])
    options = (
        "track.tasks=[photos]",
        "track.held_out=[]",
        "trainer.batch_size=400",
        "trainer.early_stopping=false",
    )
    counts = sides.counted_step(runs.toy(tmp_path, *options, "method.anchor.max_pairs=16", track="vlcl"))
    assert (counts.waits.total(), counts.decompositions) == (5, 5)
