"""The figures in benchmarks/results are those of the present methods."""

import json
from fnmatch import fnmatch
from statistics import fmean

import numpy as np
import torch

from benchmarks import RESULTS, head_safety
from picca.methods.picca_head_frozen import FrozenHead
from picca.runs.labels import built_in_method
from picca.runs.marks import is_outdated
from picca.runs.migration import migrate

# Runs of an earlier revision, with the latest revision that leaves their settings' results as they were.
UNAFFECTED = {
    "clip_mtil/*diki*": 2,  # It changed the default ridge, and these runs name theirs.
    "clip_cil/*clap4clip*": 2,  # It and engine's changed label smoothing, and these runs have none.
    "clip_cil/engine*": 2,
    "clip_vlcl/picca_head*": 2,  # It changed the head, which caption tasks do not have.
    "clip_tic/picca_head*": 2,
    "clip_construct_vl/picca_head*": 2,
}


def test_no_stored_run_is_of_a_revision_that_gave_other_results():
    files = {
        str(file.relative_to(RESULTS)): json.loads(file.read_bytes()) for file in RESULTS.rglob("*.json")
    }
    runs = {name: migrate("results", stored) for name, stored in files.items() if "matrix" in stored}
    outdated = []
    for name in (name for name, results in runs.items() if is_outdated(results)):
        present = built_in_method(runs[name]["config"]["method"]["_target_"]).revision
        if not any(fnmatch(name, pattern) and present == until for pattern, until in UNAFFECTED.items()):
            outdated.append(name)
    assert runs and not outdated


def test_the_heads_stored_gains_are_of_its_revision_and_meet_its_targets():
    stored = json.loads(head_safety.FILE.read_bytes())
    assert stored["revision"] == FrozenHead.revision
    assert min(fmean(each["gain"]) for shapes in stored["sets"].values() for each in shapes.values()) >= -1


def test_the_heads_benchmark_scores_only_the_judging_rows():
    """The texts are always right on the judges and always wrong on the training rows."""
    labels = np.tile(np.arange(2), 20)
    truth = torch.eye(2)[labels]
    image = 3 * torch.cat([1 - truth[:20], truth[20:]])
    # The features tell the classes apart too, but the other way round on the judges.
    features = 50 * (1 - image / 3) + torch.randn(40, 2, generator=torch.Generator().manual_seed(0))
    data = head_safety.Embedded(
        image, features, labels, np.arange(40, dtype=np.uint64), torch.eye(2), 1, 20, 20
    )
    assert head_safety.measure(data, "eight of 8") == {"zero_shot": [100] * 12, "gain": [-100] * 12}
