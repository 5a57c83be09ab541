"""The drift between two sets of canonical correlations and directions."""

from typing import NamedTuple

import torch
from torch import Tensor

from picca.cca.losses import principal_angles
from picca.cca.subspaces import Canonical


class Drift(NamedTuple):
    d_ang_image: Tensor  # Σ sin² of the principal angles
    d_ang_text: Tensor
    d_rho: Tensor  # ‖ρ - ρ_ref‖


@torch.no_grad()
def measure_drift(current: Canonical, reference: Canonical) -> Drift:
    if current.image.shape == current.text.shape:  # both sides in one call
        image, text = principal_angles(torch.stack(current[1:]), torch.stack(reference[1:]))
    else:
        image, text = map(principal_angles, current[1:], reference[1:])
    return Drift(image, text, (current.rho - reference.rho).norm())
