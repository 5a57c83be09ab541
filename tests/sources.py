"""Preparing data as a user would. Every picture has one colour, so a row shows which file it came from."""

import io
import json
import tarfile

import numpy as np
from PIL import Image

from picca.data.schema import SPLITS, read_rows, read_schema, split_files
from picca.testing.toy_data import COLOURS, encode
from tests import runs


def jpeg(colour, size=(16, 12)):
    return encode(Image.new("RGB", size, COLOURS[colour]), "JPEG")


def photo(colour, number):
    """A picture that is no copy of one with another number."""
    return jpeg(colour, (16 + number, 12))


def colour_of(content):
    mean = np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).mean((0, 1))
    return min(COLOURS, key=lambda name: np.abs(mean - COLOURS[name]).sum())


def write_tree(folder, files):
    """A colour's name makes a picture, other text a text file, and a list or dict a JSON file."""
    for name, content in files.items():
        if isinstance(content, list | dict):
            content = json.dumps(content)
        if isinstance(content, str):
            content = jpeg(content) if content in COLOURS else content.encode()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def snapshot(folder):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()
    }


def picca_data(*arguments):
    runs.picca("data", *arguments)


def prepare(name, source, *options):
    """The prepared rows. Their root is `prepared`, beside the source, which must stay as it was."""
    top = source if source.is_dir() else source.parent
    before = snapshot(top)
    picca_data("prepare", name, "--from", source, "--root", top.parent / "prepared", *options)
    assert snapshot(top) == before
    return rows(top.parent / "prepared" / name)


def rows(folder):
    """By split, each row as (colour, its other columns...), with labels as names."""
    found = {}
    for split in SPLITS:
        for file in split_files(folder, split):
            schema = read_schema(file)
            for image, _, fields in read_rows(file, schema):
                values = [schema.classes[fields["label"]]] if schema.classes else fields.values()
                found.setdefault(split, []).append((colour_of(image), *values))
    return found


def everything(splits):
    return sorted(row for split in splits.values() for row in split)


def card(tmp_path, name):
    return json.loads((tmp_path / "prepared" / name / "dataset.json").read_text())


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()
