"""DIKI's ridge leaves a task's own images likely, however few it has learnt from."""

from unittest import mock

import numpy as np
import pytest
import scipy.stats
import torch
from torch.nn.functional import normalize

from picca.methods import diki
from tests.methods.bench import Bench


def domain(rows, dim=64, seed=0):
    """Unit embeddings around one direction, with about the variance that CLIP's have in a dimension."""
    generator = torch.Generator().manual_seed(seed)
    centre, noise = (torch.randn(count, dim, generator=generator).double() for count in (1, rows))
    return normalize(normalize(centre) + 0.02 * noise)


@pytest.mark.parametrize("rows", [3, 20, 90])
def test_left_out_densities_are_those_of_gaussians_fitted_without_the_row(rows):
    image, ridges = domain(rows), [1e-6, 1e-3]
    found = diki.left_out_log_densities(image, torch.tensor(ridges, dtype=torch.float64))
    for at in (0, rows - 1):
        others = np.delete(image.numpy(), at, 0)
        covariances = (np.cov(others.T) + ridge * np.eye(64) for ridge in ridges)
        expected = [
            scipy.stats.multivariate_normal(others.mean(0), each).logpdf(image[at]) for each in covariances
        ]
        np.testing.assert_allclose(found[:, at], expected, rtol=1e-6)


@pytest.mark.parametrize(("rows", "copies"), [(1, 1), (2, 1), (16, 1), (16, 20), (64, 1), (66, 1)])
def test_new_images_of_a_small_task_get_weight_and_those_of_another_do_not(rows, copies):
    seen, unseen = domain(rows + 100).split([rows, 100])
    seen = seen.repeat(copies, 1)
    gaussian = seen.mean(0), seen.mT.cov(correction=min(1, len(seen) - 1)), diki.least_working_ridge(seen)
    own, other = (
        diki.calibration(diki.log_density(each, *gaussian), 64) for each in (unseen, domain(100, seed=1))
    )
    assert own.mean() > 0.4 and other.max() < 0.01


@pytest.mark.parametrize("rows", [110, 500])
def test_a_gaussian_of_full_rank_has_its_authors_ridge(rows):
    assert diki.least_working_ridge(domain(rows, 64) + 0.01 * domain(rows, seed=2)) == 1e-7


@pytest.mark.parametrize("options", [[], ["method.ridge=1e-7"]])
def test_small_tasks_keep_their_images_or_the_given_ridge_is_blamed(options, data_root, caplog):
    """The second task is broad, and so gets a larger ridge, under which the first one's images are likely."""
    bench = Bench(data_root, "diki", *options)
    tight = domain(108, 384)
    broad = normalize(tight[:8].mean(0) + 0.8 * torch.eye(8, 384))
    for task, image in zip(bench.tasks, (tight[:8], broad), strict=True):
        bench.method.end_task(task, mock.Mock(**{"images.return_value": image}))
    tasks, densities = bench.method._likeliest_tasks(tight[8:])
    weight = diki.calibration(densities, 384).mean()
    assert ("warm has too few images for method.ridge=1e-07" in caplog.text) == bool(options)
    assert weight < 1e-6 if options else weight > 0.4 and not tasks.any()
