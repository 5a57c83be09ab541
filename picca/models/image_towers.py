"""Ways to run an image tower. Each gives what open_clip's `encode_image` gives, for less where it can."""

from typing import Any

import torch
from open_clip.transformer import VisionTransformer
from timm.models.resnet import ResNet
from torch import Tensor, nn

from picca.models import transformer
from picca.models.convolution import speed_up_convolutions
from picca.models.memo import MEMO, digest


class ImageTower:
    """`trained(frozen(pixels))`. What `frozen` returns never changes in a run, so it can be kept."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def frozen(self, pixels: Tensor) -> Tensor:
        return pixels

    def trained(self, frozen: Tensor) -> Tensor:
        return self.model.encode_image(self._standardise(frozen))

    def _standardise(self, pixels: Tensor) -> Tensor:
        """uint8 [N, 3, H, W] to what the tower was trained on."""
        config, like = self.model.visual.preprocess_cfg, self.model.logit_scale
        mean, std = (
            torch.tensor(config[key], dtype=like.dtype).to(like.device, non_blocking=True)[:, None, None]
            for key in ("mean", "std")
        )
        return (pixels.to(like.dtype) / 255 - mean) / std


class ClassTokenTower(ImageTower):
    def trained(self, frozen: Tensor) -> Tensor:
        visual = self.model.visual
        tokens = visual._embeds(self._standardise(frozen))
        first = torch.zeros(len(tokens), dtype=torch.long, device=tokens.device)
        pooled = transformer.pooled_output(visual.transformer, tokens, first, causal=False)
        return visual.ln_post(pooled) @ visual.proj


class ResNetTower(ImageTower):
    """With only its last stage adapted, three quarters of a ResNet's work is frozen."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._trunk = trunk = model.visual.trunk
        stem = (trunk.conv1, trunk.bn1, trunk.act1, trunk.maxpool)
        self._lower = nn.Sequential(*stem, trunk.layer1, trunk.layer2, trunk.layer3)
        speed_up_convolutions(trunk.layer4)
        self._identity = digest(self._lower.state_dict().values()), str(model.visual.preprocess_cfg)

    def applies(self) -> bool:
        return not any(parameter.requires_grad for parameter in self._lower.parameters())

    def frozen(self, pixels: Tensor) -> Tensor:
        layers = self._identity, self.model.logit_scale.dtype
        return MEMO(layers, lambda pixels: self._lower(self._standardise(pixels)), pixels)

    def trained(self, frozen: Tensor) -> Tensor:
        features = frozen.contiguous(memory_format=torch.channels_last)
        return self.model.visual.head(self._trunk.forward_head(self._trunk.layer4(features)))


def image_tower(model: Any) -> ImageTower:
    visual = model.visual
    if isinstance(visual, VisionTransformer):
        if (
            visual.pool_type == "tok"
            and visual.attn_pool is None
            and transformer.is_plain(visual.transformer)
        ):
            return ClassTokenTower(model)
    elif isinstance(getattr(visual, "trunk", None), ResNet) and (tower := ResNetTower(model)).applies():
        return tower
    return ImageTower(model)
