import pytest

from benchmarks.study import plan, summary
from picca.config_keys import defining
from tests import runs

TUNING = [
    job for method in plan.CANDIDATES for probes in (False, True) for job in plan.tuning_jobs(method, probes)
]


def test_the_docs_show_the_committed_results():
    page = summary.PAGE.read_text(encoding="utf-8")
    assert summary.with_tables(page) == page


@pytest.mark.parametrize("job", TUNING, ids=lambda job: job.name)
def test_no_tuning_run_scores_test_rows(job):
    assert runs.experiment(job.overrides).settings.track.score_on == "val"


@pytest.mark.parametrize(
    "job", [it for it in TUNING + plan.test_jobs() if it.file.exists()], ids=lambda it: it.name
)
def test_a_committed_result_is_of_the_settings_that_its_command_has_today(job):
    then, now = defining(summary.read(job)["config"]), defining(runs.experiment(job.overrides).config())
    if job in TUNING:
        del then["track.max_test"]  # it samples test rows, which these runs never score
    assert then == {key: now[key] for key in then}


@pytest.mark.parametrize("method", [method for method in plan.CANDIDATES if plan.best_setting(method)])
def test_the_mini_experiments_carry_the_tuned_settings(method):
    config = defining(runs.experiment(["experiment=mini_mtil", f"method={method}"]).config())
    assert {key: config[key] for key in plan.best_setting(method)} == plan.best_setting(method)
