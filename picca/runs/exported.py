"""What an export holds besides the encoders: a model card, the learnt classes, and the method's head."""

import json
import shutil
from pathlib import Path
from typing import Any

from picca.errors import PiccaError, first_line
from picca.files import write_json
from picca.runs.folder import RunFolder
from picca.runs.labels import run_label
from picca.runs.results import stored_tasks
from picca.runs.table import closing_table
from picca.tracks.kinds import without_rows
from picca.tracks.task import Task

FORMAT_VERSION = 1
CLASSES, RUN = "picca.json", "picca_run"

USAGE = {
    "open_clip": "import open_clip\n\n"
    'model, _, preprocess = open_clip.create_model_and_transforms("local-dir:FOLDER")',
    "transformers": "from transformers import CLIPModel, CLIPProcessor\n\n"
    'model = CLIPModel.from_pretrained("FOLDER")\n'
    'processor = CLIPProcessor.from_pretrained("FOLDER", backend="pil")  # resizes as in training',
}


def place_of(run: RunFolder) -> Path:
    """The export that carries this run or, if none does, the run's own folder."""
    path = run.path.resolve()
    return path.parent if path.name == RUN and (path.parent / CLASSES).is_file() else path


def write_classes(folder: Path, results: dict[str, Any]) -> None:
    outline = results["outline"] if results["class_names_recorded"] else []
    write_json(folder / CLASSES, {"format_version": FORMAT_VERSION, "outline": outline})


def learnt_tasks(folder: Path) -> list[Task]:
    """Of a run or an export. Empty if it does not record their classes' names."""
    if (run := RunFolder(folder)).finished:
        return stored_tasks(results) if (results := run.read_results())["class_names_recorded"] else []
    if not (file := folder / CLASSES).is_file():
        return []
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise PiccaError(f"{file} is from a newer picca. Upgrade picca.")
        return [without_rows(**each) for each in stored["outline"]]
    except (ValueError, KeyError, TypeError) as error:
        raise PiccaError(f"{file} is damaged ({first_line(error)}). Export the run again.") from error


def write_run(folder: Path, run: RunFolder, checkpoint: Path) -> None:
    """As much of the run as rebuilds its method, without the path to its data."""
    copy, config, results = RunFolder(folder / RUN), run.read_config(), run.read_results()
    config["data"]["root"] = results["config"]["data"]["root"] = "data"
    copy.checkpoints.mkdir(parents=True)
    shutil.copyfile(checkpoint, copy.checkpoints / checkpoint.name)
    copy.write_config(config)
    copy.write_results(results)


def write_card(folder: Path, results: dict[str, Any], library: str, caveat: str | None) -> None:
    backbone = results["config"]["backbone"]
    facts = "\n".join(
        [
            f"Method: {run_label(results['config'])}",
            f"Backbone: {Path(backbone['model']).name} {Path(backbone['pretrained'] or '').name}",
            f"Tasks: {', '.join(results['tasks'])}",
        ]
    )
    blocks = [
        f"---\nlibrary_name: {library}\npipeline_tag: zero-shot-image-classification\n---",
        "# A CLIP model, trained with picca on a sequence of tasks",
        _verbatim(facts),
        "The backbone's licence and the terms of the tasks' data still apply.",
        "## Use",
        *([_verbatim(caveat)] if caveat else []),
        f"```python\n{USAGE[library]}\n```",
        "`picca predict FOLDER IMAGES...` chooses among the classes that it learnt.",
        "## The run's scores",
        _verbatim(closing_table(results)),
    ]
    (folder / "README.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _verbatim(text: str) -> str:
    """An indented code block, which no name inside it can end."""
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())
