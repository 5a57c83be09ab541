"""Grouping texts by meaning, for concept-local certificates."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot


def cluster_centres(text: Tensor, count: int, generator: torch.Generator, steps: int = 20) -> Tensor:
    """Spherical k-means on unit rows. A text belongs to the centre with which it has the highest cosine."""
    centres = text[torch.randperm(len(text), generator=generator).repeat(count)[:count]]
    for _ in range(steps):
        members = one_hot((text @ centres.mT).argmax(1), count).mT.to(text.dtype)
        centres = torch.where(members.any(1, keepdim=True), normalize(members @ text), centres)
    return centres
