import json
from pathlib import Path

import numpy as np
import pytest

from picca import metrics

PUBLISHED = json.loads((Path(__file__).parent / "golden/published_matrices.json").read_text())


@pytest.mark.parametrize("container", [list, np.array])
@pytest.mark.parametrize("run", PUBLISHED, ids=lambda run: run["id"])
def test_published_matrices_give_their_printed_metrics(run, container):
    matrix = container(run["matrix"])
    ours = {
        "transfer": metrics.transfer(matrix),
        "avg": metrics.average(matrix),
        "last": metrics.last(matrix),
    }
    assert ours == pytest.approx(run["printed"], abs=run["tolerance"])


def test_forgetting_on_a_triangle():
    rows = [[90], [80, 90], [70, 80, 90]]
    assert (metrics.forgetting(rows), metrics.one_step_drop(rows), metrics.last(rows)) == (15, 10, 80)


def test_forgetting_ignores_scores_from_before_a_task_was_trained():
    assert metrics.forgetting([[50, 99, 0], [60, 70, 0], [55, 75, 0]]) == (5 - 5) / 2


def test_time_continual_metrics():
    matrix = [[1, 2, 4], [8, 16, 32], [64, 128, 256]]
    assert metrics.in_domain(matrix) == 91
    assert metrics.backward(matrix) == pytest.approx(200 / 3)
    assert metrics.forward(matrix) == pytest.approx(38 / 3)


def test_zero_is_a_score():
    assert metrics.transfer([[9, 0, 0], [9, 9, 60], [9, 9, 9]]) == 15


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_metric_that_needs_a_missing_cell_is_absent(gap):
    matrix = [[80, gap], [70, 90]]
    assert (metrics.transfer(matrix), metrics.average(matrix), metrics.last(matrix)) == (None, None, 80)


def test_an_unfinished_run_has_no_last_and_one_task_no_transfer():
    assert metrics.last([[80, 40]]) is None
    assert (metrics.transfer([[80]]), metrics.forgetting([[80]])) == (None, None)


def test_a_zero_shot_row_is_refused():
    with pytest.raises(ValueError, match="none for the pretrained model"):
        metrics.average([[1, 2], [3, 4], [5, 6]])
