"""Users' folders and tables."""

import json

import pandas as pd
import pytest

from picca.data.datasets import DataSettings, read_dataset
from tests import runs
from tests.sources import card, everything, photo, prepare, write_tree

IMAGES = {"img/a 1.jpg": "red", "img/b.jpg": "blue", "img/c.jpg": "green", "img/d.jpg": "white"}
CLEAN = (
    "image,label,split\nimg/a 1.jpg,NA,train\nimg/b.jpg,café,train\nimg/c.jpg,NA,test\nimg/d.jpg,café,test\n"
)
EXPECTED = {"train": [("red", "NA"), ("blue", "café")], "test": [("green", "NA"), ("white", "café")]}


@pytest.fixture
def raw(tmp_path):
    return write_tree(tmp_path / "raw", IMAGES)


def table(raw, content, *options, name="table.csv"):
    return prepare("mine", write_tree(raw, {name: content}) / name, *options)


AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "header case": CLEAN.replace("image,label,split", "Image Path, LABEL ,Split"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "windows": CLEAN.replace("/", "\\").replace("\n", "\r\n"),
    "title": "My birds,,\n\n" + CLEAN,
    "quotes": "".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "pandas index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_spreadsheets_save_it_equals_the_clean_one(raw, content):
    assert table(raw, content) == EXPECTED


def test_json_lines_and_parquet_equal_csv(raw):
    frame = pd.DataFrame(
        [line.split(",") for line in CLEAN.splitlines()[1:]], columns=["image", "label", "split"]
    )
    assert table(raw, frame.to_json(orient="records", lines=True), name="table.jsonl") == EXPECTED
    assert table(raw, frame.to_parquet(), "--overwrite", name="table.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "needs a header"),
        ("image,label\n", "lists no images"),
        (CLEAN.replace("label", "species"), "exactly one of: `label`"),
        (CLEAN.replace("img/b", "img/x"), r'Line 3 .* "img/x\.jpg", which is not in'),
        (CLEAN.replace("img/b", "C:\\me\\b"), "Copy the images to this machine"),
        (CLEAN.replace("café,train", ",train"), "Line 3 .* no label"),
        (CLEAN.replace("café,train", "Café,train"), "Spell it one way"),
        (CLEAN.replace("café,train", "café,later"), "the split 'later'"),
        (CLEAN.replace("img/c", "img/a 1"), "under 'train' at line 2 and under 'test' at line 4"),
        ("image,caption\nimg/b.jpg,a sky, blue\n", "'blue' under no heading"),
        ('image,caption\nimg/b.jpg,"a sky\nimg/c.jpg,grass\n', "Line 2 .* quote that does not close"),
        ('image\tcaption\nimg/b.jpg\t"a sky\nimg/c.jpg\tgrass, 12"\n', "Line 2 .* swallows the next row"),
        ("image,caption\nimg/b.jpg,[]\n", "Line 2 .* no caption"),
        ("image,caption,year\nimg/b.jpg,sky,03/04/11\n", "the year '03/04/11'"),
        ("image,positive,negative\nimg/b.jpg,Sky,sky\n", "both positive and negative"),
        ("image,caption\nimg/b.jpg," + "x" * 1_000_001, "longer than 1,000,000"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_a_doubtful_table_is_refused_with_its_cause_and_leaves_nothing(raw, content, message):
    with pytest.raises(SystemExit, match=message):
        table(raw, content)
    assert not (raw.parent / "prepared/mine").exists()


def test_a_no_break_space_is_a_space(raw):
    content = CLEAN.replace("NA", "sea\xa0gull", 1).replace("NA", "sea gull")
    assert table(raw, content)["train"][0] == ("red", "sea gull")


def test_a_column_can_be_chosen(raw):
    assert table(raw, CLEAN.replace("label", "Species"), "--column", "label=species") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", 'image,caption,year\nimg/b.jpg,"a sky, blue",2011\n./img/b.jpg,null,2011.0\n'),
        (
            "columns.csv",
            'image,caption_1,caption_2,caption_3,year\nimg/b.jpg,"a sky, blue",null,,2011-05-31\n',
        ),
        ("pandas.csv", """image,captions,year\nimg/b.jpg,"['a sky, blue', 'null']",2011\n"""),
        ("numpy.csv", """image,captions,year\nimg/b.jpg,"['a sky, blue'\n 'null']",2011\n"""),
        ("json.csv", """image;text;year\nimg/b.jpg;["a sky, blue", "null"];2011\n"""),
        ("list.jsonl", json.dumps({"image": "img/b.jpg", "captions": ["a sky, blue", "null"], "year": 2011})),
    ],
    ids=lambda value: value[:8],
)
def test_an_images_captions_stay_together(raw, name, content):
    assert table(raw, content, "--test-fraction", 1, name=name) == {
        "test": [("blue", ["a sky, blue", "null"], 2011)]
    }


def test_a_concept_in_two_spellings_is_one(raw):
    content = "image,positive,negative,concept\nimg/b.jpg,x,y,skin colour\nimg/c.jpg,x,y,Skin_Colour\n"
    assert [row[-1] for row in everything(table(raw, content))] == ["skin colour"] * 2


def test_caption_pairs(raw):
    content = (
        "image,positive,negative,concept\nimg/b.jpg,blue sky,red sky,colour\nimg/b.jpg,a sky,a sea,thing\n"
    )
    assert table(raw, content, "--test-fraction", 1)["test"] == [
        ("blue", "blue sky", "red sky", "colour"),
        ("blue", "a sky", "a sea", "thing"),
    ]


def test_folders_are_split_within_each_class_and_then_train(tmp_path):
    files = {
        f"{name}/{n}.JPG": photo(colour, n)
        for name, colour in (("train", "red"), ("sea_gull", "blue"))
        for n in range(10)
    }
    raw = write_tree(
        tmp_path / "raw", files | {"train/notes.txt": "x", ".DS_Store": "x", "train/._0.JPG": "x"}
    )

    prepared = prepare("mine", raw, "--template", "a drawing of a {}.")

    assert sorted(prepared["test"]) == [("blue", "sea_gull")] * 2 + [("red", "train")] * 2
    assert len(everything(prepared)) == 20 and card(tmp_path, "mine")["dropped"] == {".txt files": 1}
    results = runs.run(
        tmp_path / "run", runs.toy(tmp_path / "prepared", "track.tasks=[mine]", "track.held_out=[]")
    )
    assert results["data"]["mine"]["card"]["templates"] == ["a drawing of a {}."]


@pytest.mark.parametrize(
    ("counts", "train", "test"),
    [({"red": 5}, 4, 1), ({"red": 1}, 1, 0), ({"red": 1, "blue": 1}, 2, 0), ({"red": 2, "blue": 1}, 2, 1)],
)
def test_a_tiny_set_keeps_a_training_image_of_every_class(counts, train, test, tmp_path):
    files = {f"{name}/{n}.jpg": photo(name, n) for name in counts for n in range(counts[name])}
    prepared = prepare("mine", write_tree(tmp_path / "raw", files))
    assert {label for _, label in prepared["train"]} == set(counts)
    dataset = read_dataset("mine", tmp_path / "prepared/mine", ["train", "test"], DataSettings())
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": train, "test": test}


def test_folders_keep_a_split_of_their_own(tmp_path):
    files = {
        "Train/NA/1.jpg": "red",
        "Train/café/1.jpg": "blue",
        "Test/NA/1.jpg": "green",
        "Test/café/1.jpg": "white",
    }
    assert prepare("mine", write_tree(tmp_path / "raw", files)) == EXPECTED


def test_splits_under_other_names_are_not_taken_for_classes(tmp_path):
    files = {f"seg_{split}/{name}/1.jpg": "red" for split in ("train", "test") for name in ("sea", "street")}
    with pytest.raises(SystemExit, match=r"seg_test and seg_train.*Rename them train, val and test"):
        prepare("mine", write_tree(tmp_path / "raw", files))


def test_prepare_names_the_classes_that_it_found(raw, capsys):
    table(raw, CLEAN)
    assert "2 classes: NA, café" in capsys.readouterr().out
