"""Losses between two models' logits, each a mean over rows."""

from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div


def distillation(teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
    """T² times the cross-entropy from softmax(teacher / T) to softmax(student / T)."""
    return temperature**2 * cross_entropy(student / temperature, (teacher / temperature).softmax(1))


def two_way_distillation(teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
    return distillation(teacher, student, temperature) + distillation(teacher.mT, student.mT, temperature)


def divergence(teacher: Tensor, student: Tensor) -> Tensor:
    """KL(softmax(teacher) ‖ softmax(student))."""
    return kl_div(student.log_softmax(1), teacher.log_softmax(1), reduction="batchmean", log_target=True)
