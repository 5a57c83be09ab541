"""The answers that a prediction chooses among."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from picca.data.names import spelling
from picca.data.prompts import DEFAULT_TEMPLATE
from picca.errors import PiccaError
from picca.tracks.classification import NO_DATASET, Candidate, Classification, distinct_classes
from picca.tracks.task import ClassId, Task


class Choice(NamedTuple):
    """An answer. It stands for several classes where a published protocol has kept namesakes apart."""

    name: str
    candidates: Sequence[Candidate]


def learnt_choices(tasks: Sequence[Task], chosen: Task | None = None) -> list[Choice]:
    """The classes of all `tasks`, or those that compete within the `chosen` one."""
    if chosen is None:
        candidates = distinct_classes(tasks)
    elif isinstance(chosen, Classification):
        candidates = chosen.after(tasks[: tasks.index(chosen)]).for_validation().candidates
    else:
        candidates = []
    counts = Counter(spelling(candidate.name) for candidate in candidates)
    return [
        Choice(f"{each.name} ({each.id[0]})" if counts[spelling(each.name)] > 1 else each.name, [each])
        for each in candidates
    ]


def named_choices(names: Sequence[str], tasks: Sequence[Task], chosen: Task | None = None) -> list[Choice]:
    """A learnt name keeps its class and its templates in any spelling. The `chosen` task's come first."""
    if isinstance(names, str) or not names or not all(map(spelling, names)):
        raise PiccaError(f"Expected a list of class names, none of them blank, and got {names!r}.")
    learnt = _by_spelling(tasks) | _by_spelling([chosen] if chosen else [])
    unlearnt = {spelling(name): (NO_DATASET, number) for number, name in enumerate(names)}
    choices, taken = [], set[ClassId]()
    for name in names:
        key = spelling(name)
        candidates = learnt.get(key) or [Candidate(unlearnt[key], name.strip(), (DEFAULT_TEMPLATE,))]
        if not taken.isdisjoint(candidate.id for candidate in candidates):
            raise PiccaError(f"The class {name!r} is named twice.")
        taken.update(candidate.id for candidate in candidates)
        choices.append(candidates)
    counts = Counter(spelling(candidates[0].name) for candidates in choices)
    return [
        Choice(candidates[0].name if counts[spelling(candidates[0].name)] == 1 else name.strip(), candidates)
        for name, candidates in zip(names, choices, strict=True)
    ]


def _by_spelling(tasks: Sequence[Task]) -> dict[str, list[Candidate]]:
    """The classes that a name stands for, alone or followed by a data set, as in `pizza (food101)`."""
    first = {candidate.id: candidate for candidate in distinct_classes(tasks)}
    found: dict[str, dict[ClassId, Candidate]] = defaultdict(dict)
    for task in (task for task in tasks if isinstance(task, Classification)):
        for class_id, name, _ in task.own_candidates:
            for form in name, f"{name} ({task.dataset})":
                found[spelling(form)][class_id] = first[class_id]
    return {key: list(candidates.values()) for key, candidates in found.items()}
