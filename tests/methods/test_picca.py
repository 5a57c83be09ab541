import pytest
import torch

from picca.errors import PiccaError
from picca.storage import load_state
from tests import runs
from tests.methods.bench import Bench


@pytest.fixture(scope="module")
def default(data_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    runs.run(folder, runs.toy(data_root))
    return folder


def test_every_term_and_both_drifts_are_logged(default):
    for row in runs.steps(default):
        terms = [row[f"loss/{name}"] for name in ("task", "spectral", "moments", "subspace", "invariance")]
        assert row["loss/total"] == pytest.approx(sum(terms)) and min(terms) > 0
        assert row["drift/d_ang"] > 0 and row["drift/d_rho"] > 0


def test_the_certificate_is_saved(default):
    saved = load_state(default / "certificate.safetensors", 1)
    (group,) = saved["groups"]
    assert {name: tuple(value.shape) for name, value in group.items()} == {
        "rho": (64,),
        "image": (256, 256),
        "text": (256, 256),
    }
    assert torch.equal(group["rho"], runs.final_state(default)["method"]["guards.0.certificate.rho"].float())


def test_an_anchor_with_no_templates_is_not_reworded(data_root):
    bench = Bench(data_root, "picca", "method.anchor.templates=0")
    embedded = bench.spy("encode_texts")
    bench.start(0)
    assert {text for call in embedded for text in call} == {
        f"a photo of a {it}." for it in bench.task.classes
    }


def test_with_no_weight_on_the_certificate_it_is_finetuning(data_root, tmp_path):
    off = [f"method.lambda_{term}=0" for term in ("spectral", "subspace", "invariance")]
    runs.run(tmp_path / "picca", runs.toy(data_root, *off))
    runs.run(tmp_path / "finetune", runs.toy(data_root, "method=finetune"))
    torch.testing.assert_close(
        *(runs.final_state(tmp_path / name)["weights"] for name in ("picca", "finetune"))
    )


@pytest.mark.parametrize(
    "overrides",
    [
        ["method.views=0"],
        ["method.perturbation.strength=1"],
        ["method.perturbation.pool=out_of_distribution"],
        ["method.anchor.data=photos"],
        ["method.anchor.fraction=0.5"],
        ["method.anchor.templates=0"],
        ["method.granularity=class", "method.groups=2"],
        ["method.granularity=concept", "method.groups=2"],
        ["ablation=refresh_nr"],
        ["ablation=refresh_fr_t"],
    ],
    ids=" ".join,
)
def test_each_option_changes_the_certificate_losses_but_not_the_task_loss(
    overrides, default, data_root, tmp_path
):
    runs.run(tmp_path, runs.toy(data_root, *overrides))
    ours, theirs = runs.steps(tmp_path), runs.steps(default)
    assert ours[0]["loss/task"] == theirs[0]["loss/task"]
    assert ours[1]["loss/total"] != theirs[1]["loss/total"]


def test_a_batch_of_one_leaves_the_certificate_alone(data_root, tmp_path):
    runs.run(tmp_path, runs.toy(data_root, "trainer.batch_size=1"))
    assert all(row["loss/total"] == row["loss/task"] for row in runs.steps(tmp_path))


@pytest.mark.parametrize(
    ("track", "override", "message"),
    [
        ("vlcl", "method.granularity=class", "needs a track with classes"),
        ("mtil", "method.anchor.data=absent", "absent"),
        ("mtil", "method.anchor.fraction=0.01", "two different texts"),
        ("mtil", "method.h=512", "Set h to 384 or less"),
    ],
)
def test_impossible_options_are_refused_before_training(track, override, message, data_root, tmp_path):
    with pytest.raises(PiccaError, match=message):
        runs.run(tmp_path, runs.toy(data_root, override, track=track))
    assert not (tmp_path / "steps.jsonl").exists() or not runs.steps(tmp_path)
