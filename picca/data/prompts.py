"""Class prompts, and the templates that make them."""

from collections.abc import Sequence
from typing import NamedTuple

from picca.data import protocol
from picca.data.datasets import Dataset
from picca.errors import PiccaError

DEFAULT_TEMPLATE = "a photo of a {}."


class Prompt(NamedTuple):
    """A class name in its template, or a free caption, which has none."""

    subject: str
    template: str | None = None

    @property
    def text(self) -> str:
        # Not str.format: a user's template may hold other braces.
        return self.subject if self.template is None else self.template.replace("{}", self.subject)


def class_names(dataset: Dataset) -> list[str]:
    """The prepared file's own names, with underscores as spaces, as the benchmarks' code has them."""
    return [name.replace("_", " ") for name in dataset.schema.classes]


def templates_for(dataset: Dataset) -> list[str]:
    """The data set's own templates, else the protocol's for its name, else the default one."""
    templates = dataset.card.get("templates") or protocol.templates().get(dataset.name) or [DEFAULT_TEMPLATE]
    return check_templates(templates, f"the templates of {dataset.name}")


def check_templates(templates: Sequence[str], source: str) -> list[str]:
    if isinstance(templates, str) or not templates:
        raise PiccaError(f"Expected a list for {source}, got {templates!r}.")
    for template in templates:
        if not isinstance(template, str) or "{}" not in template:
            raise PiccaError(f"{template!r}, in {source}, needs a {{}} where the class name goes.")
    return list(templates)
