"""A Gaussian for each class, with one covariance for all. It is made from running sums."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import one_hot

# A task weighs its degrees of freedom up to this many, so that a large task does not drown the others.
FULL_WEIGHT = 256
LEAST_VARIANCE = 1e-6  # as a fraction of the mean variance


class LatestTask(NamedTuple):
    """What it takes to remove one of that task's rows again."""

    counts: Tensor  # [its classes]
    row_weight: float  # of one row's r rᵀ in the covariance


class SharedGaussians(nn.Module):
    means: Tensor  # [C, D]
    covariance: Tensor  # [D, D], within classes
    weight: Tensor  # of the tasks so far

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(0, 0))
        self.register_buffer("covariance", torch.zeros(0, 0))
        self.register_buffer("weight", torch.zeros(()))

    def add(self, chunks: Iterable[tuple[Tensor, Tensor]], classes: int) -> LatestTask:
        """A task's features and labels, in chunks. A class with no rows gets a mean of NaN."""
        counts = sums = products = self.weight.new_zeros((), dtype=torch.float64)
        for features, labels in chunks:
            rows = features.double()
            members = one_hot(labels, classes).to(rows)
            counts, sums, products = (
                counts + members.sum(0),
                sums + members.mT @ rows,
                products + rows.mT @ rows,
            )
        means, present = sums / counts[:, None], counts > 0
        if freedom := int(counts.sum() - present.sum()):
            own = (products - sums[present].mT @ means[present]) / freedom
        else:  # one row a class: the spread between the classes stands in for that within them
            own = means[present].var(0, correction=0).diag()
        weight = min(max(freedom, 1), FULL_WEIGHT)
        self.weight += weight
        share, dtype = weight / self.weight.item(), features.dtype
        if len(self.means):
            own, means = self.covariance.double().lerp(own, share), torch.cat([self.means.double(), means])
        self.covariance, self.means = own.to(dtype), means.to(dtype)
        return LatestTask(counts, share / max(freedom, 1))

    def distances(self, features: Tensor, shrinkage: float) -> Tensor:
        """[N, C], squared Mahalanobis."""
        return _squared_distances(*self._whitened(shrinkage, features, self.means))

    def left_out_distances(
        self, features: Tensor, labels: Tensor, task: LatestTask, shrinkage: float
    ) -> Tensor:
        """`distances` of rows of the latest task, each as if it had never been added.

        Taking x from a class of n rows, with r = x - mean, takes n/(n-1) r rᵀ from the scatter and stretches
        r by n/(n-1). The Sherman-Morrison formula gives the new inverse. The shrinkage target stays as it is.
        """
        rows, means = self._whitened(shrinkage, features, self.means)
        own = (labels + len(means) - len(task.counts))[:, None]
        stretch = (task.counts / (task.counts - 1))[labels, None]
        residuals, removed = rows - means[own[:, 0]], (1 - shrinkage) * task.row_weight * stretch
        along = (residuals * rows).sum(1, keepdim=True) - residuals @ means.mT
        distances = _squared_distances(rows, means) + removed * along.square() / (
            1 - removed * along.gather(1, own)
        )
        return distances.scatter(1, own, distances.gather(1, own) * stretch.square())

    def _whitened(self, shrinkage: float, *matrices: Tensor) -> list[Tensor]:
        """By (1 - s) Σ + s diag(Σ). Layers differ in scale, so a multiple of I would be no neutral target."""
        covariance = self.covariance.double()
        # If each class is one image repeated, the covariance is only the sums' rounding, and may be negative.
        rounding = 1e-11 * (1 + self.means.nan_to_num().square().mean())
        variances = covariance.diagonal() + LEAST_VARIANCE * covariance.diagonal().mean() + rounding
        factor = cholesky((1 - shrinkage) * covariance + shrinkage * variances.diag())
        return [solve_triangular(factor.mT, it.double(), upper=True, left=False) for it in matrices]


def _squared_distances(rows: Tensor, means: Tensor) -> Tensor:
    return rows.square().sum(1, keepdim=True) - 2 * rows @ means.mT + means.square().sum(1)
