"""The packages that picca declares."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import optuna

ROOT = Path(__file__).parents[1]


def normalised(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_packages():
    for file in (ROOT / "picca").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (extra for name, extra in project["optional-dependencies"].items() if name != "dev")
    declared = {normalised(line) for lines in (project["dependencies"], *extras) for line in lines}
    providers = metadata.packages_distributions()
    undeclared = [
        package
        for package in sorted(set(imported_packages()) - sys.stdlib_module_names - {"picca"})
        if not declared & set(map(normalised, providers.get(package, [package])))
    ]
    assert undeclared == []


def test_optuna_keeps_a_study_in_a_storage(tmp_path):
    storage = f"sqlite:///{tmp_path / 'study.db'}"
    optuna.create_study(storage, study_name="rates").optimize(lambda trial: 7.0, n_trials=1)
    assert optuna.load_study("rates", storage).best_value == 7
