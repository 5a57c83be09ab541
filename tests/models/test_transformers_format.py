"""Folders of transformers' CLIPModel, written and read, against stock transformers."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

import picca
from picca.errors import PiccaError
from picca.models.backbones import BackboneSettings, load_backbone
from tests import runs

TEXTS = ["a photo of a Café's dog, no. 12!", "red"]


@pytest.fixture(scope="module", params=[True, False])
def exported(request, data_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    runs.run(folder / "run", runs.toy(data_root, "method=finetune", f"backbone.quick_gelu={request.param}"))
    runs.picca("export", folder / "run", folder / "out", "--format", "transformers")
    return folder


def test_stock_transformers_gives_the_runs_embeddings(exported):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 40, 3), dtype=np.uint8))
    model = transformers.CLIPModel.from_pretrained(exported / "out")
    inputs = transformers.CLIPProcessor.from_pretrained(exported / "out")(
        text=TEXTS, images=image, padding=True, return_tensors="pt"
    )
    output, ours = model(**inputs), picca.load(exported / "run")
    torch.testing.assert_close(output.image_embeds, ours.embed_images(image), rtol=0, atol=1e-4)
    torch.testing.assert_close(output.text_embeds, ours.embed_texts(TEXTS), rtol=0, atol=1e-4)
    assert "library_name: transformers" in (exported / "out/README.md").read_text()


def test_such_a_folder_is_a_backbone(exported, data_root, tmp_path):
    again = runs.run(tmp_path, runs.toy(data_root, "method=finetune", f"backbone={exported / 'out'}"))
    assert again["zero_shot"] == runs.results(exported / "run")["matrix"][-1]


def test_a_folder_that_is_not_a_whole_clip_is_refused(exported, tmp_path):
    folder = shutil.copytree(exported / "out", tmp_path / "out")
    settings = BackboneSettings(model=str(folder), pretrained=None)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["text_projection.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(PiccaError, match=r"lacks weights, such as text_projection\.weight"):
        load_backbone(settings)
    (folder / "config.json").write_text(json.dumps({"model_type": "siglip"}))
    with pytest.raises(PiccaError, match="of type siglip"):
        load_backbone(settings)


def test_preprocessing_is_not_guessed(exported, tmp_path):
    folder = shutil.copytree(exported / "out", tmp_path / "out")
    settings = BackboneSettings(model=str(folder), pretrained=None)
    for file in folder.glob("*processor_config.json"):
        file.unlink()
    with pytest.raises(PiccaError, match="does not say how its images were prepared"):
        load_backbone(settings)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": 32}
    transformers.CLIPImageProcessor(**sizes, do_normalize=False).save_pretrained(folder)
    with pytest.raises(PiccaError, match="is not CLIP's"):
        load_backbone(settings)
    transformers.CLIPImageProcessor(**sizes, image_mean=[0.5] * 3).save_pretrained(folder)
    assert load_backbone(settings).model.visual.preprocess_cfg["mean"] == (0.5,) * 3


def test_another_architecture_is_not_exported(data_root, tmp_path):
    runs.run(tmp_path / "first", runs.toy(data_root, "method=zero_shot"))
    runs.picca("export", tmp_path / "first", tmp_path / "base")
    config = json.loads((file := tmp_path / "base/open_clip_config.json").read_text())
    config["model_cfg"]["vision_cfg"]["pool_type"] = "avg"
    file.write_text(json.dumps(config))
    runs.run(tmp_path / "run", runs.toy(data_root, "method=zero_shot", f"backbone={file.parent}"))
    with pytest.raises(SystemExit, match="cannot hold this backbone's pool_type"):
        runs.picca("export", tmp_path / "run", tmp_path / "out", "--format", "transformers")
    assert not (tmp_path / "out").exists()
