import json

import open_clip
import pytest
import torch
from open_clip.layers import QuickGELU
from safetensors.torch import save_file

from picca.errors import PiccaError
from picca.models.adapters import AdapterSettings, lora_layers
from picca.models.backbones import BackboneSettings, load_backbone
from picca.models.encoder import DualEncoder
from tests import runs


def test_vit_b16_equals_stock_open_clip_with_quick_gelu():
    backbone = load_backbone(BackboneSettings(pretrained="random"))
    stock = open_clip.create_model("ViT-B-16-quickgelu").eval()
    stock.load_state_dict(backbone.model.state_dict())
    encoder = DualEncoder(backbone, AdapterSettings())
    pixels = torch.randint(256, (1, 3, 224, 224), dtype=torch.uint8)
    mean, std = (
        torch.tensor(x)[:, None, None] for x in (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    )
    texts = ["a photo of a dog.", "two"]

    with torch.no_grad():
        torch.testing.assert_close(
            encoder.encode_images(pixels), stock.encode_image((pixels / 255 - mean) / std, True)
        )
        torch.testing.assert_close(
            encoder.encode_texts(texts), stock.encode_text(open_clip.tokenize(texts), True)
        )
    assert len(lora_layers(encoder.model)) == 6 * 24


@pytest.mark.parametrize(
    ("overrides", "quick"),
    [
        (["backbone=vit_b16"], True),
        (["backbone=vit_b32"], True),
        (["backbone=vit_l14"], True),
        (["backbone=vit_l14_336"], True),
        (["backbone=ViT-B/16", "backbone.pretrained=openai"], True),
        (["backbone.pretrained=laion2b_s34b_b88k"], False),
    ],
)
def test_openais_weights_get_quick_gelu_and_must_be_found(overrides, quick, monkeypatch):
    asked = {}
    monkeypatch.setattr(
        open_clip, "create_model", lambda name, **options: asked.update(options) or torch.nn.Identity()
    )
    load_backbone(runs.experiment(overrides).settings.backbone)
    assert (asked["force_quick_gelu"], asked["require_pretrained"]) == (quick, True)


@pytest.fixture
def folder(tmp_path):
    config = {**open_clip.get_model_config("picca-debug"), "quick_gelu": True}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return tmp_path


def test_a_folder_is_a_backbone(folder):
    weights = open_clip.create_model("picca-debug").state_dict()
    save_file(weights, folder / "open_clip_model.safetensors")
    model = load_backbone(runs.experiment([f"backbone={folder}"]).settings.backbone).model
    torch.testing.assert_close(model.state_dict(), weights)
    assert isinstance(model.transformer.resblocks[0].mlp.gelu, QuickGELU)


def test_a_folder_without_weights_is_not_a_random_model(folder):
    with pytest.raises(PiccaError, match="Cannot load the weights"):
        load_backbone(BackboneSettings(model=str(folder), pretrained=None))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pretrained": None}, "ViT-B-16 needs weights.*openai"),
        ({"pretrained": "opnai"}, "neither a file nor a tag"),
        ({"pretrained": __file__, "model": "picca-debug"}, "Cannot load the weights"),
        ({"model": "vit_b61"}, "Did you mean vit_b16"),
    ],
)
def test_doubtful_weights_are_refused(settings, message):
    with pytest.raises(PiccaError, match=message):
        load_backbone(BackboneSettings(**settings))


def test_random_weights_are_the_same_in_every_run():
    first, second = (
        load_backbone(BackboneSettings(model="picca-debug", pretrained="random")) for _ in range(2)
    )
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
