"""picca on real Slurm, as a private cluster of one node. `make test-slurm` runs these."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests import runs

pytestmark = pytest.mark.slurm
ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "scripts/private_slurm.sh"
ENDED = ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED")


def shell(*words):
    return subprocess.check_output(list(map(str, words)), cwd=ROOT, text=True).strip()


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", shell("scontrol", "show", "job", job))[1]


def outcome(job):
    until(lambda: field(job, "JobState") in ENDED, 400)
    return field(job, "JobState"), int(field(job, "Restarts"))


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):  # a socket's path is short
        shell(CLUSTER, "start", folder)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        patch.setenv("PYTHONPATH", str(ROOT))
        yield
        shell(CLUSTER, "stop", folder)


@pytest.fixture(autouse=True)
def cues(tmp_path, monkeypatch):
    monkeypatch.setenv("MISHAPS", str(tmp_path))
    (tmp_path / "steps").touch()


@pytest.fixture(scope="module")
def overrides(data_root):
    method = "method._target_=tests.slurm.mishaps.WithMishaps"
    return runs.toy(
        data_root, method, "method.views=1", "trainer.steps_per_task=10", "trainer.early_stopping=false"
    )


@pytest.fixture(scope="module")
def undisturbed(overrides, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    arguments = *overrides, "trainer.devices=2", f"hydra.run.dir={folder}"
    assert runs.command(*arguments, cwd=ROOT, env=os.environ | {"MISHAPS": str(folder)}).returncode == 0
    return folder


@pytest.fixture
def sbatch(overrides, tmp_path):
    def submit(*options, more=()):
        options = "--parsable", "--ntasks-per-node=2", f"--output={tmp_path}/log", *options
        return shell(
            "sbatch", *options, "scripts/train.slurm", *overrides, *more, f"hydra.run.dir={tmp_path}/run"
        )

    return submit


@pytest.fixture
def launcher(overrides, tmp_path):
    def launch(*more):
        options = (
            "-m",
            "hydra/launcher=slurm",
            "trainer.devices=2",
            f"hydra.sweep.dir={tmp_path}/sweep",
            *more,
        )
        return subprocess.Popen(
            [*runs.TRAIN, *options, *overrides], cwd=ROOT, stderr=subprocess.PIPE, text=True
        )

    return launch


def wait_for_steps(folder, count=2):
    before = (folder / "steps").stat().st_size
    until(lambda: (folder / "steps").stat().st_size >= before + count)


def submitted(folder):
    return next(folder.glob("sweep/.submitit/*/*_submitted.pkl")).parent.name


def test_a_run_that_is_preempted_three_times_ends_bit_identical(sbatch, undisturbed, tmp_path):
    (tmp_path / "slow").touch()
    job = sbatch(more=["logger=wandb"])
    for restarts in (1, 2, 3):
        wait_for_steps(tmp_path)
        shell("sbatch", "--partition=urgent", "--exclusive", "--wait", "--output=/dev/null", "--wrap=true")
        assert int(field(job, "Restarts")) == restarts
    (tmp_path / "slow").unlink()
    assert outcome(job) == ("COMPLETED", 3)
    runs.assert_identical(tmp_path / "run", undisturbed)
    assert (tmp_path / "steps").stat().st_size == 20  # each stop was saved, so no step was taken twice
    parts = runs.wandb_runs(tmp_path / "run")
    assert len(parts) == 4 and len({part["id"] for part in parts}) == 1


def test_the_time_limits_signal_saves_and_requeues(sbatch, undisturbed, tmp_path):
    (tmp_path / "slow").touch()
    job = sbatch()
    wait_for_steps(tmp_path)
    shell("scontrol", "update", f"job={job}", "TimeLimit=5")  # so that its signal is due
    until(lambda: field(job, "Restarts") == "1")
    shell("scontrol", "update", f"job={job}", "TimeLimit=60")
    (tmp_path / "slow").unlink()
    assert outcome(job) == ("COMPLETED", 1) and "Stopped by SIGUSR1" in (tmp_path / "log").read_text()
    runs.assert_identical(tmp_path / "run", undisturbed)


def test_a_signal_to_the_ranks_alone_requeues_too(sbatch, tmp_path):
    (tmp_path / "slow").touch()
    job = sbatch()
    wait_for_steps(tmp_path)
    shell("scancel", "--signal=USR1", job)
    (tmp_path / "slow").unlink()
    assert outcome(job) == ("COMPLETED", 1)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("raise in 1", r"Error: Rank 1 failed: Traceback.*a bug in rank 1"),
        ("raise in 0", r"Error: Rank 0 failed: Traceback.*a bug in rank 0"),
        ("kill 1", r"Rank 0 stops: another rank is gone"),
        (
            "hang 1",
            r"Rank 1 has kept the others waiting for 20 s.*mishaps.py",
        ),
        ("freeze 0", r"Rank 1 stops. Rank 0 has stopped answering"),
    ],
)
def test_one_ranks_mishap_ends_the_job_with_its_cause(mishap, message, sbatch, tmp_path):
    (tmp_path / mishap).touch()
    assert outcome(sbatch(more=["trainer.hang_timeout=20"])) == ("FAILED", 0)
    assert re.search(message, (tmp_path / "log").read_text(), re.DOTALL)


def test_a_runs_folder_is_named_by_its_job(overrides, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "train.py").symlink_to(runs.TRAIN[1])
    options = "--parsable", "--ntasks-per-node=2", f"--chdir={tmp_path}"
    job = shell("sbatch", *options, "scripts/train.slurm", *overrides)
    assert outcome(job) == ("COMPLETED", 0)
    (folder,) = tmp_path.glob(f"outputs/slurm-{job}-*")
    assert runs.results(folder)["hardware"]["processes"] == 2


def test_a_batch_script_without_srun_runs_alone(overrides, tmp_path):
    command = f"MASTER_ADDR=127.0.0.1 {' '.join([*runs.TRAIN, *overrides])} hydra.run.dir={tmp_path}/run"
    job = shell("sbatch", "--parsable", "--ntasks=2", f"--output={tmp_path}/log", f"--wrap=set -f; {command}")
    assert outcome(job) == ("COMPLETED", 0) and "Start picca with srun" in (tmp_path / "log").read_text()


def test_the_submitit_launcher_saves_and_requeues(launcher, undisturbed, tmp_path):
    (tmp_path / "slow").touch()
    process = launcher()
    wait_for_steps(tmp_path)
    shell("scancel", "--signal=USR2", job := submitted(tmp_path))
    (tmp_path / "slow").unlink()
    assert outcome(job) == ("COMPLETED", 1) and process.wait(120) == 0
    runs.assert_identical(tmp_path / "sweep/0", undisturbed)
    assert (tmp_path / "steps").stat().st_size == 20


def test_the_submitit_launcher_shows_a_ranks_own_error(launcher, tmp_path):
    (tmp_path / "raise in 1").touch()
    process = launcher()
    assert "a bug in rank 1" in process.communicate(timeout=300)[1] and process.returncode == 1
    assert outcome(submitted(tmp_path)) == ("FAILED", 0)
