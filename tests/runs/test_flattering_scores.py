"""A score that would flatter a model is marked, or stands beside the one that its user gets."""

import io
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import picca
from picca.data.datasets import BUNDLED
from picca.testing import toy_data
from tests import runs


def report(tmp_path):
    runs.picca("report", tmp_path / "runs", "--out", tmp_path / "report", "--no-wandb")
    return {file.name: file.read_text() for file in (tmp_path / "report").glob("*.[mct][dse]*")}


def test_leaks_are_counted_across_sets_and_marked_in_every_table_as_validation_scores_are(tmp_path, capsys):
    root = tmp_path / "data"
    toy_data.write_classification(root / "warm", ["red", "yellow"])
    toy_data.write_classification(root / "cool", ["green", "blue"])
    trained, tested = (
        pq.read_table(root / name).to_pylist() for name in ("warm/train.parquet", "cool/test.parquet")
    )
    toy_data.write_split(root / "cool/test.parquet", [*tested, *trained[:3]], ["green", "blue"])
    options = runs.toy(root, "method=finetune", "track.held_out=[]", "trainer.early_stopping=false")

    results = runs.run(tmp_path / "runs/test", options)
    assert results["leaks"] == {"cool": 3} and "was trained on: 3 of cool" in capsys.readouterr().out
    assert runs.run(tmp_path / "runs/val", [*options, "track.score_on=val"])["leaks"] == {}

    tables = report(tmp_path)
    assert {"mtil-scores.tex", "mtil-tasks.csv", "mtil-validation-scores.tex"} <= set(tables)
    for name, text in tables.items():
        assert ("validation scores" if "validation" in name else "scored on training images") in text


def test_the_score_among_all_classes_is_that_of_predict(tmp_path, capsys):
    """Both sets hold red images, under two names, so they are told apart only while each is tested alone."""
    root, rng, photos = tmp_path / "data", np.random.default_rng(0), {}
    for name, classes in {
        "a": {"cherry": "red", "lime": "green"},
        "b": {"rose": "red", "sky": "blue"},
    }.items():
        for split in ("train", "test"):
            rows = [
                {"image": toy_data.picture(colour, rng), "label": n % 2}
                for n, colour in enumerate([*classes.values()] * 8)
            ]
            toy_data.write_split(root / name / f"{split}.parquet", rows, list(classes))
        photos[name] = [(Image.open(io.BytesIO(row["image"])), list(classes)[row["label"]]) for row in rows]
    options = "method=picca_head_frozen", "adapter=none", "track.tasks=[a,b]", "track.held_out=[]"

    results = runs.run(tmp_path / "runs/head", runs.toy(root, *options))

    model = picca.load(tmp_path / "runs/head")
    for name, labelled in photos.items():
        predictions = model.predict([image for image, _ in labelled], top=1)
        right = [best.name == label for (best,), (_, label) in zip(predictions, labelled, strict=True)]
        assert results["all_classes"][name] == pytest.approx(100 * np.mean(right))
    assert results["metrics"]["last_all_classes"] < 90 < results["metrics"]["last"]
    assert (
        "Last, all classes" in capsys.readouterr().out
        and "Last, all classes" in report(tmp_path)["mtil-scores.md"]
    )


def test_a_pd_of_zero_stands_beside_that_of_the_exported_encoders(data_root, tmp_path):
    root = shutil.copytree(data_root, tmp_path / "data")
    toy_data.write_classification(root / "unseen", toy_data.NAMES, sizes=[("test", 60)])
    options = runs.toy(root, "method=picca_head", "trainer.steps_per_task=10", "trainer.early_stopping=false")
    results = runs.run(tmp_path / "run", options)
    runs.picca("export", tmp_path / "run", tmp_path / "encoders", "--encoders-only")
    track = [override for override in options if override.startswith(("track", "data"))]
    runs.picca("eval", tmp_path / "encoders", *track, "--json", tmp_path / "scores.json")

    exported = json.loads((tmp_path / "scores.json").read_text())["held_out"]["unseen"]["score"]
    drop = results["held_out"]["unseen"]["zero_shot"] - exported
    assert results["metrics"]["pd"] == 0 != drop and results["metrics"]["pd_encoders"] == pytest.approx(drop)


def test_a_set_with_no_test_image_trains_and_says_that_it_has_no_score(tmp_path, capsys):
    for colour in ("red", "blue"):
        (tmp_path / "photos" / colour).mkdir(parents=True)
        (tmp_path / "photos" / colour / "0.png").write_bytes(
            toy_data.picture(colour, np.random.default_rng(0))
        )
    runs.picca("data", "prepare", "few", "--from", tmp_path / "photos", "--root", tmp_path / "data")
    options = "method=picca_head_frozen", "adapter=none", "track.tasks=[few]", "track.held_out=[]"
    assert runs.run(tmp_path / "runs/few", runs.toy(tmp_path / "data", *options))["metrics"] == {}
    assert "There is no score" in capsys.readouterr().out
    assert picca.load(tmp_path / "runs/few").classes() == ["blue", "red"]
    assert "picca" in report(tmp_path)["mtil-scores.md"]


def test_the_demo_tests_on_no_image_that_it_trains_on():
    trained, tested = (
        {
            image["bytes"]
            for file in BUNDLED.glob(f"*/{split}.parquet")
            for image in pq.read_table(file)["image"].to_pylist()
        }
        for split in ("train", "test")
    )
    assert trained and tested and not trained & tested
