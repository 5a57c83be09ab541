"""What an earlier release stored must open in this one. Never rewrite a folder of tests/golden: add one."""

import shutil
from pathlib import Path

import pytest
import torch

from picca.report.collection import collect
from picca.report.sections import sections
from picca.storage import load_state
from picca.training.run import CERTIFICATE_FORMAT_VERSION
from tests import runs

STORED = sorted((Path(__file__).parent / "golden").glob("format_*"))


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)
def test_its_prepared_data_and_checkpoint_resume_to_its_results(stored, tmp_path):
    folder = shutil.copytree(stored / "run", tmp_path / "run")
    (folder / "results.json").unlink()
    assert (
        runs.resume(folder, f"data.root={stored / 'data'}")["matrix"]
        == runs.results(stored / "run")["matrix"]
    )
    runs.assert_same_losses(folder, stored / "run")
    now, then = (
        load_state(it / "certificate.safetensors", CERTIFICATE_FORMAT_VERSION)
        for it in (folder, stored / "run")
    )
    torch.testing.assert_close(now["groups"], then["groups"], atol=1e-3, rtol=0)


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)
def test_its_results_are_reported(stored):
    (section,) = sections(collect([stored]).comparisons, "picca")
    assert section.parts[0].content["Last"][0].mean == runs.results(stored / "run")["metrics"]["last"]
