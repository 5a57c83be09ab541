import pytest
import torch
from timm.models.fastvit import MobileOneBlock
from torch import nn

from picca.models.adapters import AdapterSettings, adapt


def fastvit_stem():
    """As much of MobileCLIP as `adapt` needs. The block's 1x1 branch takes the pixels at a stride of 2."""
    model = nn.Module()
    model.visual = nn.Sequential(MobileOneBlock(3, 16, kernel_size=3, stride=2))
    model.logit_scale, model.logit_bias = nn.Parameter(torch.zeros(())), None
    return model.eval()


@pytest.mark.parametrize("settings", [{"text_blocks": 0, "dropout": 0}, {"name": "full"}])
def test_a_strided_1x1_convolution_trains_on_channels_last_pixels(settings):
    """Where torch has the fault and nothing guards against it, this ends the process."""
    model, pixels = fastvit_stem(), torch.randn(4, 3, 256, 256)
    adapt(model, AdapterSettings(**settings))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    expected, found = (
        torch.autograd.grad(model.visual(each).square().mean(), trained)
        for each in (pixels, pixels.contiguous(memory_format=torch.channels_last))
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)
