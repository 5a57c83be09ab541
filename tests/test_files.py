"""picca writes over its own earlier output, and over nothing else."""

import json
from pathlib import Path

import pytest

from picca.errors import PiccaError
from picca.files import write_atomically
from picca.methods.resources.describing import describe_pairs
from tests import runs

RUN = Path(__file__).parent / "golden/release_6fa2907/runs/finetune"


def refuses_to_replace(file, command):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text('{"my": "thesis"}')
    with pytest.raises((SystemExit, PiccaError), match=f"{file.name} is in the way"):
        command()
    assert file.read_text() == '{"my": "thesis"}'
    file.unlink()


def test_a_report(tmp_path):
    def report():
        runs.picca("report", RUN, "--out", tmp_path, "--no-wandb")

    refuses_to_replace(tmp_path / "index.html", report)
    for name in ("index.html", "outdated.csv", "own.csv"):
        (tmp_path / name).write_text("from before")
    (tmp_path / ".written").write_text("outdated.csv\nindex.html")  # as the first release listed its files
    report()
    assert not (tmp_path / "outdated.csv").exists() and (tmp_path / "own.csv").exists()
    refuses_to_replace(tmp_path / "mtil-scores.tex", report)
    report()


def test_the_scores_of_eval(data_root, tmp_path):
    def evaluate():
        track = "track.tasks=[warm]", "track.held_out=[]", f"data.root={data_root}"
        runs.picca("eval", "debug", *track, "--json", tmp_path / "scores.json")

    refuses_to_replace(tmp_path / "scores.json", evaluate)
    evaluate()
    evaluate()


def test_an_audit(data_root, tmp_path):
    def audit():
        runs.picca("audit", "debug", "debug", "--data", "warm", "--root", data_root, "--out", tmp_path)

    refuses_to_replace(tmp_path / "audit.csv", audit)
    audit()
    audit()
    refuses_to_replace(tmp_path / "audit.png", audit)


def test_the_scores_of_verify(tmp_path):
    (tmp_path / "mnist").mkdir()
    (tmp_path / "mnist/test.parquet").touch()
    refuses_to_replace(
        tmp_path / "vit_b16-mnist.json", lambda: runs.picca("verify", "--root", tmp_path, "--out", tmp_path)
    )


def test_a_runs_folder(data_root, tmp_path):
    for name in ("results.json", "steps.jsonl", "certificate.safetensors", "checkpoints/best.safetensors"):
        refuses_to_replace(tmp_path / name, lambda: runs.run(tmp_path, runs.toy(data_root)))


def test_new_descriptions_leave_the_users_own_as_they_were(tmp_path):
    own = {"Sea_Grape": {"Plum": [" round leaves ", ""]}}
    (file := tmp_path / "descriptions.json").write_text(json.dumps(own))
    describe_pairs(file, ["sea grape", "plum"], lambda: lambda questions: ["- purple"] * len(questions))
    assert json.loads(file.read_text()) == own | {"plum": {"sea grape": ["purple"]}}


def test_a_link_under_the_temporary_name_is_not_followed(tmp_path):
    (thesis := tmp_path / "thesis").write_text("mine")
    (tmp_path / ".stress.json.partial").symlink_to(thesis)
    with pytest.raises(PiccaError, match="Cannot write"):
        write_atomically(tmp_path / "stress.json", b"{}")
    assert thesis.read_text() == "mine"
