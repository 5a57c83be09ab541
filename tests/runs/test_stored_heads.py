"""Heads that commit 6fa2907 stored, without counts. The expected classes are those that it predicted."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import picca
from picca.data.names import spelling
from picca.runs.migration.head import migrate_head
from tests import runs

RELEASE = Path(__file__).parents[1] / "golden/release_6fa2907"
RESULTS = {
    "tasks": ["a", "b"],
    "split_sizes": {"a": {"train": 3, "classes": 2}, "b": {"train": 900, "classes": 3}},
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASE, tmp_path / "release"))
    return folder


@pytest.mark.parametrize("name", ["runs/picca_head_frozen", "runs/picca_head", "exports/picca_head_frozen"])
def test_it_predicts_the_classes_that_it_did_and_has_each_once(name, stored):
    model, images = picca.load(name), sorted(stored.glob("new/*.png"))
    assert sorted(map(spelling, model.classes())) == ["lime", "plum", "sea grape", "tomato"]
    for task, then in json.loads((stored / "predictions.json").read_text())[name].items():
        now = model.predict(images, task=None if task == "all" else task)
        expected = [spelling(max(row, key=row.get).partition(" (")[0]) for row in then]
        assert [spelling(row[0].name) for row in now] == expected


@pytest.mark.parametrize("method", ["picca_head_frozen", "picca_head"])
def test_it_resumes_to_its_scores_with_the_counts_of_its_data(method, stored):
    run = stored / "runs" / method
    then = runs.results(run)["matrix"]
    for file in ("results.json", "checkpoints/task-02-end.safetensors"):
        (run / file).unlink()
    assert runs.resume(run, "data.root=data")["matrix"] == then
    # march has six rows of lime, sea grape and tomato, and april six of tomato, plum and sea grape.
    assert runs.final_state(run)["method"]["head.gaussians.counts"].tolist() == [6, 12, 12, 6]


def old_head():
    """A task of two classes with one row to spare, and a large one in which a class had no rows."""
    means = torch.tensor([[1.0], [2], [3], [torch.nan], [5]])
    state = {"texts": torch.eye(5), "owners": torch.tensor([0, 0, 1, 1, 1]), "losses": torch.ones(2, 385)}
    gaussians = {"means": means, "covariance": torch.ones(1, 1), "weight": torch.tensor(257.0)}
    state |= {f"gaussians.{name}": value for name, value in gaussians.items()}
    return {f"head.{name}": value for name, value in state.items()}


def test_the_counts_come_from_the_results_and_a_collapsed_tasks_losses_are_dropped():
    state = migrate_head(old_head(), RESULTS)
    assert state["head.gaussians.counts"].tolist() == [1.5, 1.5, 450, 450]
    assert state["head.gaussians.sums"].flatten().tolist() == [1.5, 3, 1350, 2250]
    assert state["head.gaussians.scatter"].item() == 257
    assert state["head.evidence.losses"].any(1).tolist() == [False, False, True, True]


def test_a_finished_runs_counts_are_those_that_its_results_record(stored):
    run = stored / "runs/picca_head_frozen"
    results = json.loads((run / "results.json").read_text())
    results["split_sizes"]["april"]["train"] = 3000  # more than the old state could show
    (run / "results.json").write_text(json.dumps(results))
    assert runs.final_state(run)["method"]["head.gaussians.counts"].tolist() == [6, 6, 6, 1000, 1000, 1000]
