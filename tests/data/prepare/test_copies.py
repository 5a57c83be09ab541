"""An image and its copies stay on one side of every split that picca draws for a user's data."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin

from picca.data.copies import image_key
from picca.data.schema import read_rows, read_schema
from tests.sources import jpeg, photo, prepare, tar, write_tree


def saved(number, kind, tagged=False):
    noise = Image.fromarray(np.random.default_rng(number).integers(256, size=(12, 16, 3), dtype=np.uint8))
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x010E] = "a description"
    text.add_text("Author", "someone")
    metadata = {"exif": exif, "pnginfo": text, "comment": "tagged", "dpi": (300, 300)} if tagged else {}
    noise.save(file := io.BytesIO(), kind, **metadata)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_metadata_does_not_change_an_images_key_and_pixels_do(kind):
    plain, tagged = saved(0, kind), saved(0, kind, tagged=True)
    assert plain != tagged and image_key(plain) == image_key(tagged)
    files = [
        *(saved(number, kind) for number in range(50)),
        *(tagged[:end] for end in range(len(tagged) - 20)),
    ]
    assert len({image_key(file) for file in files}) == len(files)


def folders(images):
    return {f"{label}/{name}.jpg": content for name, (label, content) in images.items()}


def table(images):
    lines = (f"{label}/{name}.jpg,{label}" for name, (label, _) in images.items())
    return folders(images) | {"train.csv": "\n".join(["image,label", *lines])}


def embedded(images):
    return {"train.parquet": pd.DataFrame(images.values(), columns=["label", "image"]).to_parquet()}


def sidecars(images):
    files = {f"{name}.jpg": content for name, (_, content) in images.items()}
    return files | {f"{name}.txt": f"a {label}" for name, (label, _) in images.items()}


def coco(images):
    listed = {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in images],
        "annotations": [{"image_id": name, "caption": label} for name, (label, _) in images.items()],
    }
    return {f"{name}.jpg": content for name, (_, content) in images.items()} | {"captions_all.json": listed}


def shards(images):
    members = [(f"{name}.jpg", content) for name, (_, content) in images.items()]
    members += [(f"{name}.cls", b"%d" % (label == "dog")) for name, (label, _) in images.items()]
    return {"0.tar": tar(members), "classnames.txt": "cat\ndog"}


def prepared(tmp_path, files, *options):
    prepare("mine", write_tree(tmp_path / "raw", files), *options)
    found = (tmp_path / "prepared/mine").glob("*.parquet")
    return {file.stem: list(read_rows(file, read_schema(file))) for file in found}


@pytest.mark.parametrize("layout", [folders, table, embedded, sidecars, coco, shards])
@pytest.mark.parametrize("options", [[], ["--sample", 100]], ids=["whole", "sample"])
def test_copies_stay_on_one_side(layout, options, tmp_path):
    images = {
        f"{number}{ending}": (("cat", "dog")[number % 2], saved(number, "JPEG", tagged="tagged" in ending))
        for number in range(30)
        for ending in ("", " copy", " tagged")
    }
    train, test = (
        {Image.open(io.BytesIO(row.image)).tobytes() for row in rows}
        for rows in map(prepared(tmp_path, layout(images), *options).get, ("train", "test"))
    )
    assert train.isdisjoint(test) and len(train | test) == 30 and 3 <= len(test) <= 9


@pytest.mark.parametrize(
    ("layout", "tested"),
    [
        (folders, ["cat/18.jpg", "cat/6.jpg", "dog/1.jpg", "dog/3.jpg"]),
        (shards, ["0.tar/0", "0.tar/12", "0.tar/18"]),
    ],
    ids=["folders", "shards"],
)
def test_data_without_copies_keeps_the_split_of_earlier_releases(layout, tested, tmp_path):
    images = {str(number): (("cat", "dog")[number % 2], saved(number, "JPEG")) for number in range(20)}
    assert [row.name for row in prepared(tmp_path, layout(images))["test"]] == tested


@pytest.mark.parametrize("layout", [folders, shards])
def test_a_class_of_one_image_and_its_copies_is_trained_on(layout, tmp_path):
    images = {f"c{number}": ("cat", photo("red", number)) for number in range(20)}
    images |= {f"d{number}": ("dog", jpeg("blue")) for number in range(3)}
    train = prepared(tmp_path, layout(images), "--test-fraction", 0.9)["train"]
    assert sum(row.fields["label"] for row in train) == 3


@pytest.mark.parametrize("layout", [folders, table, shards])
def test_one_image_under_two_classes_is_refused_with_both_paths(layout, tmp_path):
    images = {str(number): (("cat", "dog")[number % 2], saved(number, "JPEG")) for number in range(10)}
    images |= {"first": ("cat", saved(99, "JPEG")), "second": ("dog", saved(99, "JPEG", tagged=True))}
    with pytest.raises(SystemExit, match=r"(?=.*/first)(?=.*/second).* are the same image"):
        prepared(tmp_path, layout(images))
    assert not (tmp_path / "prepared/mine").exists()

    images["second"] = "dog", saved(100, "JPEG")
    assert sum(map(len, prepared(tmp_path, layout(images)).values())) == 12
