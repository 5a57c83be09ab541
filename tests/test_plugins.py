"""A run or an export that came from someone else runs no code until the user says so."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from PIL import Image

import picca
from picca.errors import PiccaError
from tests import runs

pytestmark = pytest.mark.usefixtures("own_modules")

HELPER = """open("MARKER", "w").close()
from picca.methods import rail
from picca.tracks.protocols import Protocol
class RAIL(rail.RAIL): ...
"""
REFUSAL = "needs the module helper.*--config-dir.*--trust-code"


@pytest.fixture(scope="module")
def honest(data_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    runs.run(folder / "run", runs.toy(data_root, "method=rail", "track.tasks=[warm]", "track.held_out=[]"))
    runs.picca("export", folder / "run", folder / "export")
    Image.new("RGB", (32, 32), "red").save(folder / "red.png")
    (folder / "conf").mkdir()
    return folder


@pytest.fixture
def received(honest, tmp_path, monkeypatch):
    """Makes the run and the export name a class of the helper.py that each holds."""
    monkeypatch.chdir(shutil.copytree(honest, tmp_path / "received"))

    def name(group="method", key="_target_", value="helper.RAIL", **more):
        for top, inside in (("run", "run"), ("export", "export/picca_run")):
            Path(top, "helper.py").write_text(HELPER)
            config = yaml.safe_load((file := Path(inside, "config.yaml")).read_text())
            config[group][key] = value
            file.write_text(yaml.safe_dump(config | {"module_dirs": [top]} | more))

    return name


def commands(data_root):
    track = "track.tasks=[warm]", "track.held_out=[]", f"data.root={data_root}"
    for model in ("run", "export"):
        yield runs.picca, "predict", model, "red.png"
        yield runs.picca, "eval", model, *track
        yield runs.picca, "audit", "debug", model, "--data", "warm", "--root", data_root
    yield runs.picca, "export", "run", "again"
    yield runs.picca, "stress", "run"
    yield runs.train, "resume=run"
    yield runs.train, "continue_from=run", "track.tasks=[warm,cool]", "hydra.run.dir=more"


@pytest.mark.parametrize("named", [(), ("track", "protocol", "helper.Protocol")], ids=["method", "protocol"])
def test_no_command_imports_what_a_stored_config_names(named, received, data_root):
    received(*named, trust_code=True)
    Path("helper.py").write_text(HELPER)  # as when the user has changed into the folder that they were sent
    sys.path.append(str(Path.cwd()))
    path = list(sys.path)
    for command, *arguments in commands(data_root):
        with pytest.raises(SystemExit, match=REFUSAL):
            command(*arguments)
    with pytest.raises(PiccaError, match="trust_code=True"):
        picca.load("export")
    assert not Path("MARKER").exists() and sys.path == path


def test_a_report_needs_no_trust(received):
    received()
    results = runs.results(Path("run"))
    results["config"]["method"]["_target_"] = "helper.RAIL"
    results["config"] |= {"module_dirs": ["run"]}
    Path("run/results.json").write_text(json.dumps(results))
    runs.picca("report", "run", "--no-wandb")
    assert Path("report/index.html").exists() and not Path("MARKER").exists()


def test_every_command_imports_it_when_asked_to(received, data_root):
    received()
    for command, *arguments in commands(data_root):
        command(*arguments, "--trust-code")
        Path("MARKER").unlink()
        del sys.modules["helper"]
        sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(Path.cwd()))]
    assert runs.results(Path("more"))["tasks"] == ["warm", "cool"]
    assert "trust_code" not in Path("more/config.yaml").read_text()
    assert picca.load("export", trust_code=True).predict("red.png")[0][0].name == "red"


def test_a_config_dir_allows_the_modules_around_it_and_not_the_runs(received):
    received()
    with pytest.raises(PiccaError, match="No module named 'helper'"):
        picca.load("export", config_dir="conf")
    Path("conf/helper.py").write_text(HELPER.replace("MARKER", "OWN"))
    picca.load("export", config_dir="conf")
    assert Path("OWN").exists() and not Path("MARKER").exists()


def test_an_export_beside_the_config_dir_is_not_taken_for_a_package(received):
    received(value="export.helper.RAIL")
    with pytest.raises(PiccaError, match=r"export\.helper came with"):
        picca.load("export", config_dir="conf")
    assert not Path("MARKER").exists()


@pytest.mark.parametrize("target", ["picca.files.cache_dir", "picca.files.Path", "os.system"])
def test_what_is_no_method_is_never_called(target, received):
    received(value=target)
    with pytest.raises(PiccaError, match="must be a subclass"):
        picca.load("run")


def test_an_interpolation_in_a_stored_config_stays_text(received, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    received(value="picca.methods.rail.RAIL", label="${oc.env:SECRET}")
    runs.train("continue_from=run", "track.tasks=[warm,cool]", "hydra.run.dir=more")
    assert runs.results(Path("more"))["config"]["label"] == "${oc.env:SECRET}"


def test_the_same_command_resumes_without_being_asked_for_trust(data_root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("from picca.methods.base import Method\nclass Mine(Method): ...")
    command = *runs.toy(data_root, "method=finetune", "method._target_=mine.Mine"), "hydra.run.dir=run"
    runs.train(*command)
    unbroken = runs.results(Path("run"))["matrix"]
    for file in ("results.json", "checkpoints/task-02-end.safetensors"):
        Path("run", file).unlink()
    del sys.modules["mine"]
    runs.train(*command)
    assert runs.results(Path("run"))["matrix"] == unbroken


def test_spawned_ranks_import_the_users_protocol(data_root, tmp_path, monkeypatch, processes):
    monkeypatch.chdir(tmp_path)
    Path("rules.py").write_text("from picca.tracks.protocols import Protocol\nclass Rules(Protocol): ...")
    options = "method=finetune", "++track.protocol=rules.Rules", "track.tasks=[warm]", "trainer.devices=2"
    assert runs.run(tmp_path / "run", runs.toy(data_root, *options))["hardware"]["processes"] == 2


@pytest.mark.parametrize("library", ["open_clip", "transformers"])
def test_a_pickle_in_a_models_folder_is_not_run(library, honest, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "MARKER",)

    runs.picca("export", honest / "run", out := tmp_path / "out", "--format", library, "--encoders-only")
    next(out.glob("*.safetensors")).unlink()
    torch.save({"logit_scale": Payload()}, out / "pytorch_model.bin")
    with pytest.raises(PiccaError, match="Cannot load"):
        picca.load(out)
    assert not (tmp_path / "MARKER").exists()


def test_a_host_program_keeps_its_hydra(tmp_path):
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        picca.load("debug")
        assert str(tmp_path) in [
            source.path for source in GlobalHydra.instance().config_loader().get_sources()
        ]
