"""picca_head and its parts. Expected values come from refitting in NumPy."""

import numpy as np
import pytest
import torch

from picca.methods.parts import mixed_head
from picca.methods.parts.gaussians import FULL_WEIGHT, SharedGaussians
from tests import runs
from tests.methods.bench import Bench

HEADS = ["picca_head", "picca_head_frozen"]


def task(seed, counts, dim=6):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(len(counts)), counts)
    rows = rng.normal(size=(len(labels), dim)) @ rng.normal(size=(dim, dim))
    return rows + 3 * rng.normal(size=(len(counts), dim))[labels] + 100, labels


def statistics(rows, labels):
    means = np.stack([rows[labels == label].mean(0) for label in np.unique(labels)])
    return means, (rows - means[labels]).T @ (rows - means[labels])


def mahalanobis(row, means, covariance):
    return np.einsum("cd,de,ce->c", row - means, np.linalg.inv(covariance), row - means)


def fitted(*tasks, chunk=7):
    gaussians = SharedGaussians().double()
    for rows, labels in tasks:
        chunks = zip(torch.tensor(rows).split(chunk), torch.tensor(labels).split(chunk), strict=True)
        latest = gaussians.add(chunks, labels.max() + 1)
    return gaussians, latest


def test_a_large_task_weighs_no_more_than_one_of_enough_rows():
    small, large = task(0, [4, 9]), task(1, [900, 500, 300])
    (first, scatter), (second, large_scatter) = statistics(*small), statistics(*large)
    covariance = (scatter + FULL_WEIGHT * large_scatter / 1697) / (11 + FULL_WEIGHT)
    shrunk = 0.7 * covariance + 0.3 * np.diag(covariance.diagonal())
    expected = [mahalanobis(row, np.concatenate([first, second]), shrunk) for row in small[0]]
    found = fitted(small, large)[0].distances(torch.tensor(small[0]), 0.3)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_left_out_distances_are_those_of_a_refit_without_the_row():
    earlier, (rows, labels) = task(0, [5, 5]), task(1, [2, 6, 3])
    (old_means, old_scatter), freedom = statistics(*earlier), 8 + 8
    target = np.diag((old_scatter + statistics(rows, labels)[1]).diagonal()) / freedom
    expected = []
    for at, row in enumerate(rows):
        means, scatter = statistics(np.delete(rows, at, 0), np.delete(labels, at))
        covariance = 0.9 * (old_scatter + scatter) / freedom + 0.1 * target
        expected.append(mahalanobis(row, np.concatenate([old_means, means]), covariance))
    gaussians, latest = fitted(earlier, (rows, labels))
    found = gaussians.left_out_distances(torch.tensor(rows), torch.tensor(labels), latest, 0.1)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("counts", [[1, 1, 1], [1], [3, 0, 3]])
def test_too_few_rows_give_no_covariance_and_still_give_distances(counts):
    rows, labels = task(0, counts)
    distances = fitted((rows, labels))[0].distances(torch.tensor(rows), 0.3)
    assert distances.isnan().all(0).tolist() == [not count for count in counts]
    assert distances.nan_to_num(torch.inf).argmin(1).tolist() == labels.tolist()


def test_classes_of_one_repeated_image_are_still_told_apart():
    rows, labels = (np.repeat(it, 7, 0) for it in task(0, [1, 1, 1], dim=50))
    gaussians, latest = fitted((rows, labels))
    distances = gaussians.left_out_distances(torch.tensor(rows), torch.tensor(labels), latest, 0.03)
    assert distances.argmin(1).tolist() == labels.tolist()


@pytest.mark.parametrize("track", ["mtil", "xtail"])
@pytest.mark.parametrize("method", HEADS)
def test_classes_not_yet_learnt_score_exactly_as_zero_shot(method, track, data_root, tmp_path):
    results = runs.run(tmp_path, runs.toy(data_root, f"method={method}", "trainer.lr_text=0.3", track=track))
    assert results["matrix"][0][1] == results["zero_shot"][1] and results["metrics"]["pd"] == 0
    assert results["metrics"]["last"] > np.mean(results["zero_shot"]) + 30


def test_the_logits_mix_both_models_texts_with_the_pretrained_models_gaussians(data_root):
    fixed = "shrinkages=[0.3]", "text_weights=[0.7]", "gaussian_weights=[0.01]"
    options = "method.tuned_share=0.25", *(f"method.head.{it}" for it in fixed)
    bench = Bench(data_root, "picca_head", *options)
    task = bench.tasks[0]

    def text_logits():
        return (
            bench.scale * task.cosines(bench.embedder.images(task.splits.test), bench.embedder.texts).numpy()
        )

    train, test = (bench.embedder.layer_features(it)[1].double().numpy() for it in task.splits[::2])
    zero_shot = text_logits()
    bench.start(0)
    bench.move()
    tuned = text_logits()
    np.testing.assert_allclose(bench.test_logits(task), tuned, atol=1e-4)  # what early stopping sees
    bench.end()

    means, scatter = statistics(train, task.splits.train.groups)
    covariance = (0.7 * scatter + 0.3 * np.diag(scatter.diagonal())) / (len(train) - len(means))
    distances = np.stack([mahalanobis(row, means, covariance) for row in test])
    mixed = 0.7 * (0.75 * zero_shot + 0.25 * tuned) - 0.01 * distances / 2
    expected = mixed - mixed.max(1, keepdims=True) + zero_shot.max(1, keepdims=True)
    np.testing.assert_allclose(bench.test_logits(task), expected, rtol=2e-3, atol=2e-3)


def test_texts_that_mislead_get_the_least_weight(data_root):
    bench = Bench(data_root, "picca_head_frozen", "method.head.gaussian_weights=[1e-6]")
    with torch.no_grad():
        bench.encoder.model.logit_scale.fill_(6)  # random texts, held with great confidence
    bench.start(0)
    bench.end()
    assert bench.method.head.mixture(torch.arange(3)).text_weight == 0.05


def test_at_one_shot_the_mixture_leans_on_the_texts_as_far_as_it_can(data_root):
    bench = Bench(data_root, "picca_head_frozen", "track.shots=1")
    bench.start(0)
    bench.end()
    assert bench.method.head.mixture(torch.arange(3)) == (0.9, 1.4, 0.003)


def test_rows_beyond_the_left_out_sample_count_too(data_root, monkeypatch):
    monkeypatch.setattr(mixed_head, "CHUNK", 4)
    states = []
    for sample in (5, 1000):
        bench = Bench(data_root, "picca_head_frozen", f"method.head.left_out_rows={sample}")
        bench.start(0)
        bench.end()
        states.append(bench.method.head.gaussians.state_dict())
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-5)


def test_the_state_does_not_grow_with_the_rows(data_root, tmp_path):
    few, many = (
        runs.run(
            tmp_path / str(shots), runs.toy(data_root, "method=picca_head_frozen", f"track.shots={shots}")
        )
        for shots in (1, 8)
    )
    assert few["disclosure"]["state_mb"] == many["disclosure"]["state_mb"]


def test_on_captions_it_is_picca_plus(data_root, tmp_path):
    ours, plus = (
        runs.run(tmp_path / method, runs.toy(data_root, f"method={method}", track="vlcl"))
        for method in ("picca_head", "picca_plus")
    )
    assert ours["recalls"] == plus["recalls"]
    weights = (runs.final_state(tmp_path / method)["weights"] for method in ("picca_head", "picca_plus"))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)  # only picca_plus merges its adapters to embed
