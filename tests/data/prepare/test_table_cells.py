"""Labels and paths as annotation tools write them."""

import csv
import io
import json
from pathlib import Path

import pytest

from picca.data import protocol
from picca.data.prepare.sources.label_lists import refuse_label_lists
from tests.sources import everything, photo, prepare, write_tree


def from_table(tmp_path, rows, files, *options):
    csv.writer(text := io.StringIO()).writerows([("image", "label"), *rows])
    raw = write_tree(tmp_path / "raw", files | {"t.csv": text.getvalue()})
    return everything(prepare("mine", raw / "t.csv", "--test-fraction", 1, *options))


def with_labels(tmp_path, labels):
    files = {f"{number}.jpg": photo("red", number) for number in range(len(labels))}
    return [label for _, label in from_table(tmp_path, zip(files, labels, strict=True), files)]


@pytest.mark.parametrize(
    "labels",
    [
        *(["moss", cell] for cell in ("moss,fern", "moss;fern", "moss; fern", "moss|fern", "[moss, fern]")),
        *(["moss", cell] for cell in ("['moss', 'fern']", "['moss' 'fern']", "('moss', 'fern')", "[1 2]")),
        ["moss", "{'moss', 'fern'}"],
        ["moss", "moss\nfern"],
        ["moss", '{"choices": ["moss", "fern"]}'],
        ["moss", "moss, fern", "fern"],
        ["1", "1,2", "2"],
        ["oak", "moss, fern", "fern, moss"],
        ["moss", "moss fern", "fern", "fern moss"],
        ["scab", "scab rust", "rust", "spot", "rust spot"],
        [
            "clear wood",
            "clear wood road",
            "clear wood water",
            "clear wood road water",
            "haze wood",
            "haze wood road",
        ],
    ],
    ids=lambda labels: labels[1],
)
def test_several_labels_in_a_cell_are_refused_with_their_line(labels, tmp_path):
    with pytest.raises(SystemExit, match=r"(?i)line 3 .*An image has one label"):
        with_labels(tmp_path, labels)


def test_a_list_of_one_label_is_that_label(tmp_path):
    cells = ["fern", "['fern']", '["fern"]', "[fern]", "('fern',)", '{"choices": ["fern"]}', '["oak, red"]']
    assert with_labels(tmp_path, cells) == ["fern"] * 6 + ["oak, red"]


def test_json_lines_may_hold_a_list_of_one_label_but_not_of_two(tmp_path):
    def read(*labels):
        line = json.dumps({"image": "a.jpg", "label": labels})
        return prepare("mine", write_tree(tmp_path / "raw", {"a.jpg": "red", "t.jsonl": line}) / "t.jsonl")

    with pytest.raises(SystemExit, match=r"Line 1 .* An image has one label"):
        read("moss", "fern")
    assert read("moss") == {"train": [("red", "moss")]}


def test_names_may_hold_commas_spaces_and_brackets(tmp_path):
    names = ["Washington, D.C.", "Paris, Texas", "Austin, Texas", "2,4-D", "maillot", "maillot, tank suit"]
    names += [
        "orange",
        "juice",
        "orange juice",
        "house boat",
        "boat house",
        "[draft] logo",
        "(none of these)",
    ]
    assert with_labels(tmp_path, names) == sorted(names)


@pytest.mark.parametrize("table", protocol.class_name_tables())
def test_no_published_vocabulary_looks_like_lists(table):
    names = protocol.class_name_tables()[table].values()
    assert refuse_label_lists(dict.fromkeys(names, "line 2"), Path(table)) is None


MEDIA = {"media/upload/3/a é.jpg": "red", "media/upload/3/b.jpg": "blue"}


@pytest.mark.parametrize("images", ["media", "media/upload/3"])
@pytest.mark.parametrize(
    "path",
    [
        "/data/upload/3/a é.jpg",
        "/data/upload/3/a%20%C3%A9.jpg",
        "/data/local-files/?d=upload/3/a%20%C3%A9.jpg",
        "/data/local-files/?d=Users%5Cme%5Cupload%5C3%5Ca%20%C3%A9.jpg",
        "http://localhost:8080/data/upload/3/a%20%C3%A9.jpg",
        "s3://bucket/upload/3/a é.jpg?signature=x/y",
        "C:\\Users\\me\\upload\\3\\a é.jpg",
        "\\\\server\\share\\upload\\3\\a é.jpg",
        "file:///C:/Users/me/upload/3/a%20%C3%A9.jpg",
    ],
)
def test_a_path_from_elsewhere_matches_by_its_end(path, images, tmp_path):
    rows = [(path, "oak"), ("/data/upload/3/b.jpg", "birch")]
    found = from_table(tmp_path, rows, MEDIA, "--images", tmp_path / "raw" / images)
    assert found == [("blue", "birch"), ("red", "oak")]


def test_a_file_url_and_an_escaped_path_of_this_machine(tmp_path):
    far = write_tree(tmp_path / "far away", {"c.jpg": "green"}) / "c.jpg"
    rows = [(far.as_uri(), "ash"), ("media/upload/3/a%20%C3%A9.jpg", "oak")]
    assert from_table(tmp_path, rows, MEDIA) == [("green", "ash"), ("red", "oak")]


@pytest.mark.parametrize(
    ("paths", "files", "message"),
    [
        (["/x/oak/1.jpg"], ["1.jpg", "oak/1.jpg"], r"Line 2 .* could be .*oak/1\.jpg or .*raw/1\.jpg"),
        (["/x/oak/1.jpg", "/x/ash/1.jpg"], ["1.jpg"], r'Line 3 .* matches both that and "/x/oak/1\.jpg"'),
        (["/x/oak/1.jpg", "1.jpg"], ["1.jpg"], r"1\.jpg"),
        (["oak/1.jpg"], ["1.jpg"], "which is not in"),
    ],
    ids=["two files", "two paths", "two labels", "a relative path"],
)
def test_a_doubtful_match_is_refused(paths, files, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        from_table(tmp_path, zip(paths, "ab", strict=False), dict.fromkeys(files, "red"))
