"""Every released name that has since moved, and the import hook that keeps it working."""

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Old name: new name, both within `picca`.
#   package.module               a module, or a package with all its modules
#   module:name                  a class, function or constant
#   module:Class.member          an attribute or method, and the constructor's argument of that name
#   module:callable(argument)    a keyword argument
#   --flag                       of the `picca` command
# The module before a colon, and the owner of a member or an argument, go by their present names.
MOVED = {
    "analysis": "evaluation",
    "reporting": "runs",
    "reporting.run_folder": "runs.folder",
    "cli.resuming": "runs.resuming",
    "cli.validation": "training.config",
    "data.catalog": "data.prepare.catalog",
    "data.checking": "data.prepare.checking",
    "data.class_names": "data.prepare.class_names",
    "data.preparation": "data.prepare.preparation",
    "data.sampling": "data.prepare.sampling",
    "data.shards": "data.prepare.shards",
    "data.sources": "data.prepare.sources",
    "models.convolution": "models.shortcuts.convolution",
    "models.image_towers": "models.shortcuts.image_towers",
    "models.memo": "models.shortcuts.memo",
    "models.text_towers": "models.shortcuts.text_towers",
    "models.transformer": "models.shortcuts.transformer",
    "training.cluster": "distributed.cluster",
    "training.course": "training.schedule",
    "training.embedder": "evaluation.embedder",
    "training.evaluator": "evaluation.evaluator",
    "training.image_cache": "evaluation.image_cache",
    "training.loop": "training.trainer",
    "training.signals": "distributed.signals",
    "training.spawn": "distributed.spawn",
    "training.whole_batch": "training.grad_cache",
    "training.world": "distributed.world",
    "cli.opening:FinishedRun": "training.finished_run:FinishedRun",
    "cli.opening:Model": "training.finished_run:Model",
    "data.datasets:open_dataset": "data.prepare.opening:open_dataset",
    "data.datasets:open_datasets": "data.prepare.opening:open_datasets",
    "data.images:Framing": "ImageTransform",
    "data.perturbation:Perturber(template_share)": "template_fraction",
    "data.prepare.sources.base:IMAGE_SUFFIXES": "data.prepare.sources.walking:IMAGE_SUFFIXES",
    "data.prepare.sources.class_folders:CLUTTER": "data.prepare.sources.walking:CLUTTER",
    "data.prepare.sources.class_folders:ClassFolders(test_share)": "test_fraction",
    "data.prepare.sources.listing:DEFAULT_TEST_SHARE": "DEFAULT_TEST_FRACTION",
    "data.prepare.sources.listing:Listing.contents(test_share)": "test_fraction",
    "data.prepare.sources.splitting:HashSplit.test_share": "test_fraction",
    "data.prepare.sources.splitting:HashSplit.val_share": "val_fraction",
    "data.prepare.sources.splitting:RandomSplit.train_share": "train_fraction",
    "data.prepare.sources.user_table:UserTable(test_share)": "test_fraction",
    "distributed.cluster:Seat": "RankInfo",
    "distributed.cluster:assigned_seat": "assigned_rank",
    "distributed.cluster:join_assigned_group(seat)": "rank_info",
    "distributed.cluster:join_group(seat)": "rank_info",
    "distributed.world:World.share": "shard",
    "distributed.world:World.share_sizes": "shard_sizes",
    "evaluation.embedder:Embedder": "ShardedEmbedder",
    "methods.base:Method.lessons": "train_tasks",
    "methods.base:Run": "MethodContext",
    "methods.picca_plus:price": "penalty_matrix",
    "settings:PositiveShare": "PositiveFraction",
    "settings:Share": "Fraction",
    "tracks.classification:Classification.rivals": "distractor_classes",
    "tracks.track:MAX_VALIDATION_ROWS": "tracks.rows:MAX_VALIDATION_ROWS",
    "tracks.track:NUMBER_WORDS": "tracks.protocols:NUMBER_WORDS",
    "tracks.track:TUNING_SHARE": "tracks.rows:TUNING_FRACTION",
    "tracks.track:VALIDATION_SHARE": "tracks.rows:VALIDATION_FRACTION",
    "tracks.track:make_task": "tracks.kinds:make_task",
    "training.batches:Batches.framing": "transform",
    "training.batches:augmented_shard(framing)": "transform",
    "training.batches:augmented_share": "augmented_shard",
    "training.grad_cache:WholeBatch": "GradCache",
    "training.schedule:Course": "TaskSchedule",
    "report.plots:MARKERS": "report.styles:MARKERS",
    "training.schedule:TaskSchedule(framing)": "transform",
    "training.settings:DriftSettings": "evaluation.evaluator:DriftSettings",
    "training.trainer:Loop": "Trainer",
    "--test-share": "--test-fraction",
}


def former_flags(flag: str) -> list[str]:
    return [old for old, new in MOVED.items() if new == flag]


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("picca."):
            return None
        if (present := _present_path(name)) != name:
            return ModuleSpec(name, _Alias(present))  # type: ignore[arg-type]
        if not _moved_within(name) or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_restore(module: ModuleType) -> None:
            execute(module)
            _restore_names(module)

        loader.exec_module = execute_and_restore
        return spec


class _Alias:
    """Both paths give the same module object, so patching either patches both."""

    def __init__(self, present: str) -> None:
        self._present = present

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._present)


def _present_path(name: str) -> str:
    inner = name.removeprefix("picca.")
    matches = [old for old in MOVED if f"{inner}.".startswith(f"{old}.")]
    return f"picca.{MOVED[old]}{inner[len(old) :]}" if (old := max(matches, key=len, default="")) else name


def _moved_within(module: str) -> dict[str, str]:
    """A module's moved names. Those of a moved package include its renamed modules."""
    found = {}
    for old, new in MOVED.items():
        path, colon, name = old.partition(":")
        if not colon:
            (path, _, name), new = old.rpartition("."), f"{new}:"
        if _present_path(f"picca.{path}") == module:
            found[name] = new
    return found


def _restore_names(module: Any) -> None:
    moved = _moved_within(module.__name__)
    for old, new in moved.items():
        path, _, argument = old.rstrip(")").partition("(")
        owner, _, member = path.rpartition(".")
        if argument:
            _accept_argument(getattr(module, owner) if owner else module, member, argument, new)
        elif owner:
            _alias_member(getattr(module, owner), member, new)
            _accept_argument(module, owner, member, new)

    def lookup(name: str) -> Any:
        if name not in moved:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        new = moved[name]
        return pkgutil.resolve_name(f"picca.{new}") if ":" in new else getattr(module, new)

    module.__getattr__ = lookup


def _accept_argument(owner: Any, name: str, old: str, new: str) -> None:
    if inspect.isclass(getattr(owner, name)):
        owner, name = getattr(owner, name), "__init__"
    function: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if old in kwargs:
            kwargs[new] = kwargs.pop(old)
        return function(*args, **kwargs)

    if new in inspect.signature(function).parameters:
        setattr(owner, name, accepting)


def _alias_member(owner: Any, old: str, new: str) -> None:
    if not inspect.isfunction(getattr(owner, new, None)):
        setattr(owner, old, property(lambda it: getattr(it, new), lambda it, value: setattr(it, new, value)))
        return

    def share_overrides(subclass: type, **options: Any) -> None:
        """A subclass may override the method under either name."""
        super(owner, subclass).__init_subclass__(**options)
        for given, missing in ((old, new), (new, old)):
            if given in vars(subclass) and missing not in vars(subclass):
                setattr(subclass, missing, vars(subclass)[given])
        if earlier:
            earlier.__func__(subclass)

    earlier = vars(owner).get("__init_subclass__")
    setattr(owner, old, getattr(owner, new))
    owner.__init_subclass__ = classmethod(share_overrides)
