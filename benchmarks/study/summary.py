"""Write the study's tables and plot into the docs, from the files in results/."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.study import plan
from picca import metrics
from picca.report import formats, plots
from picca.report.tables import Spread
from picca.reporting.table import METRIC_LABELS

PAGE = Path(__file__).parents[2] / "docs/results.md"
SHOWN = {
    "mini_mtil": ("last", "avg", "transfer", "af", "pd"),
    "reversed": ("last", "avg", "transfer", "af", "pd"),
    "mini_xtail": ("last", "avg", "transfer", "af", "pd"),
    "mini_vlcl": ("i2t_r1", "t2i_r1", "i2t_r5", "t2i_r5", "af", "pd"),
    "mini_construct_vl": ("fa", "af", "pd"),
    "mini_tic": ("in_domain", "backward", "forward", "pd"),
}
Runs = dict[str, list[dict[str, Any]]]  # by method


def main() -> None:
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    if runs := finished("mini_mtil"):
        PAGE.with_name("study.png").write_bytes(plots.png(plot(runs)))


def with_tables(page: str) -> str:
    """A table goes between `<!-- NAME -->` and `<!-- end -->`."""
    tables = {name: scores(name) for name in SHOWN} | {"tuning": tuning(), "missing": missing()}
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda it: it[1] + tables[it[2]] + it[3], page, flags=re.S
    )


def read(job: plan.Job) -> dict[str, Any]:
    return json.loads(job.file.read_bytes())


def finished(table: str) -> Runs:
    runs = defaultdict(list)
    for job in plan.test_jobs():
        if job.table == table and job.file.exists():
            runs[job.settings["method"]].append(read(job))
    return runs


def learnt(runs: list[dict[str, Any]]) -> Spread | None:
    return Spread.of([score for run in runs if (score := metrics.in_domain(run["matrix"])) is not None])


def scores(table: str) -> str:
    if not (by_method := finished(table)):
        return "Not run yet.\n"
    lines = [
        {
            "Method": method + ("" if runs[0]["continual"] else " (not continual)"),
            "Seeds": len(runs),
            **({} if table == "mini_tic" else {"Just learnt": learnt(runs)}),
            **{
                METRIC_LABELS[key]: Spread.of([run["metrics"][key] for run in runs if key in run["metrics"]])
                for key in SHOWN[table]
            },
        }
        for method, runs in by_method.items()
    ]
    zero_shot = np.mean(next(iter(by_method.values()))[0]["zero_shot"])
    return (
        f"{formats.markdown(pd.DataFrame(lines))}\nThe mean score before any training is {zero_shot:.2f}.\n"
    )


def tuning() -> str:
    lines = []
    for method, candidates in plan.CANDIDATES.items():
        jobs = plan.tuning_jobs(method) + plan.tuning_jobs(method, probes=True)
        for job, setting in zip(jobs, candidates + plan.PROBES.get(method, []), strict=True):
            if job.file.exists():
                results = read(job)
                words = " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in setting.items())
                note = (
                    "probe"
                    if job.name.startswith("probe")
                    else "chosen" * (setting is plan.best_setting(method))
                )
                cells = {"Just learnt": learnt([results]), "Last": Spread(results["metrics"]["last"], None)}
                lines.append({"Method": method, "Setting": words, **cells, "": note})
    return formats.markdown(pd.DataFrame(lines))


def missing() -> str:
    tuned = [
        job
        for method in plan.CANDIDATES
        for probes in (False, True)
        for job in plan.tuning_jobs(method, probes)
    ]
    counts = [
        f"{sum(job.file.exists() for job in jobs)} of {len(jobs)}" for jobs in (plan.test_jobs(), tuned)
    ]
    return f"Of the study's runs, {counts[0]} on test rows and {counts[1]} on validation rows are done.\n"


def plot(by_method: Runs) -> Figure:
    figure, (curves, trade) = plots.panels(2)
    lines = []
    for number, (method, runs) in enumerate(by_method.items()):
        is_main = method in plan.MAIN_METHODS
        colour = f"C{number}" if is_main else "grey"
        style = {"color": colour, "marker": plots.MARKERS[number % len(plots.MARKERS)], "markersize": 5}
        last, drop = ([run["metrics"][key] for run in runs] for key in ("last", "pd"))
        lines.append(trade.plot(drop, last, linestyle="", label=method, **style)[0])
        if is_main:
            means = np.array([np.mean([run["zero_shot"], *run["matrix"]], 1) for run in runs])
            curves.plot(means.mean(0), **style)
            curves.fill_between(range(means.shape[1]), means.min(0), means.max(0), color=colour, alpha=0.15)
    stages = ["zero-shot", *runs[0]["tasks"]]
    curves.set_xticks(range(len(stages)), stages, rotation=30, ha="right")
    curves.set(title="After each task, three seeds", ylabel="Mean accuracy on all six tasks")
    trade.set(title="At the end, a point for each seed", xlabel="PD: CIFAR-10 accuracy lost", ylabel="Last")
    figure.suptitle("mini_mtil on the lite backbone, which is not CLIP", size=10)
    plots.legend(figure, lines, list(by_method))
    return figure


if __name__ == "__main__":
    main()
