"""Canonical correlation analysis (2): whiten the cross-covariance, and take its top directions."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from picca.cca.solvers import product_svd
from picca.cca.statistics import Covariances, Pairs, Ridge
from picca.cca.subspaces import Canonical, top_directions
from picca.cca.whitening import Whitening


def canonical_correlations(image: Tensor, text: Tensor, k: int = 64, ridge: Ridge = 1e-3) -> Canonical:
    """(ρ, U, V) of paired rows [B, dv] and [B, dt]: differentiable, and zero-padded to k.

    The rows are centred and not normalised. float64 stays float64; anything else is computed in float32.
    """
    if image.ndim != 2 or text.ndim != 2 or len(image) != len(text) or len(image) == 0:
        raise ValueError(f"Expected paired rows [B, dv] and [B, dt], got {image.shape} and {text.shape}.")
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    with full_precision(image, text) as dtype:
        pairs, whitening = Pairs(image.to(dtype), None, ridge), Whitening()
        white_image, white_text = whitening.whiten(pairs.image), whitening.whiten(pairs.text(text.to(dtype)))
        return top_directions(white_image.mT @ white_text, product_svd(white_image, white_text), k)


def whitened_cross_covariance(covariances: Covariances, whitening: Whitening) -> Tensor:
    """M = Σvv^(-1/2) Σvt Σtt^(-1/2)."""
    image_root, text_root = whitening.together((), (covariances.image, covariances.text))
    return image_root @ covariances.cross @ text_root


@contextmanager
def full_precision(image: Tensor, text: Tensor) -> Iterator[torch.dtype]:
    """Disable autocast and yield the dtype to compute in. Whitening would amplify bf16 errors 1,000-fold."""
    with torch.autocast(image.device.type, enabled=False):
        yield torch.float64 if torch.float64 in (image.dtype, text.dtype) else torch.float32
