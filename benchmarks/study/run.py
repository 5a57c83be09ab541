"""Tune, then test. A run with a file in results/ is skipped, and an interrupted one resumes."""

import argparse
import multiprocessing
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import torch
from omegaconf import OmegaConf

from benchmarks.study import plan
from benchmarks.study.plan import Job
from picca.cli.composition import CONFIG_DIR, compose_config
from picca.cli.job import run_job
from picca.files import write_json
from picca.reporting.run_folder import RunFolder

RUNS = Path("outputs/study")
TUNED = CONFIG_DIR / "tuned/mini"
MEMO_GB = 4  # holds one seed of mini_mtil


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="as in 'tuning/lwf-*'")
    parser.add_argument("--workers", type=int, default=2, help="processes, of one thread and about 6 GB each")
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.workers, context, torch.set_num_threads, (1,)) as pool:

        def run_all(groups: Sequence[Sequence[Job]]) -> None:
            due = [
                [job for job in jobs if any(fnmatch(job.name, it) for it in options.only)] for jobs in groups
            ]
            list(pool.map(partial(run_in_turn, options.data_root), due))

        run_all([[job] for method in plan.CANDIDATES for job in plan.tuning_jobs(method)])
        tuned = {method: best for method in plan.CANDIDATES if (best := plan.best_setting(method))}
        for method, best in tuned.items():
            write_tuned_config(method, best)
        same_batches = defaultdict(list)  # in one process, they share the frozen layers' work
        for job in plan.test_jobs():
            if job.settings["method"] in tuned:
                same_batches[job.table, job.settings["seed"]].append(job)
        run_all([*same_batches.values(), *(plan.tuning_jobs(method, probes=True) for method in plan.PROBES)])


def run_in_turn(data_root: Path, jobs: Sequence[Job]) -> None:
    for job in (job for job in jobs if not job.file.exists()):
        overrides = [*job.overrides, f"data.root={data_root}", f"trainer.memo_gb={MEMO_GB}"]
        run_job(compose_config([*overrides, "logger.group=study"]), RUNS / job.name, [])
        results = RunFolder(RUNS / job.name).read_results()
        results["config"]["data"]["root"] = "data"  # where it lay on this machine is no part of the result
        job.file.parent.mkdir(parents=True, exist_ok=True)
        write_json(job.file, results)


def write_tuned_config(method: str, best: plan.Setting) -> None:
    config = OmegaConf.to_yaml(OmegaConf.from_dotlist([f"{key}={value}" for key, value in best.items()]))
    header = "# @package _global_\n# Chosen on validation rows by `make study`.\n"
    TUNED.mkdir(exist_ok=True)
    (TUNED / f"{method}.yaml").write_text(header + config)


if __name__ == "__main__":
    main()
