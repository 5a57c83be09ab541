"""Keeping channels-last inputs from the convolutions whose backward pass corrupts memory on them.

In torch 2.14 on a CPU, that is a strided 1x1 convolution with fewer input channels than a vector register
holds. FastViT's stem, and so MobileCLIP's, has one on the pixels, and its LoRA adds another.
"""

from torch import Tensor, nn

VECTOR_LANES = 16  # floats in the widest register, AVX-512's


class ContiguousInputConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.contiguous() if x.is_cpu else x)


def guard_narrow_convolutions(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is not nn.Conv2d:
            continue
        if layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels < VECTOR_LANES:
            layer.__class__ = ContiguousInputConv
