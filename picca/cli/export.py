"""`picca export`."""

from argparse import Namespace

from picca.cli.opening import FinishedRun
from picca.errors import PiccaError
from picca.models.export import export


def run(options: Namespace) -> None:
    if options.out.is_file() or any(options.out.glob("*")):
        raise PiccaError(f"{options.out} is not an empty folder. Choose another, or remove it.")
    encoder, config = FinishedRun(options.folder).final_model()
    assert config is not None
    export(encoder, config, options.out)
    print(f"Load it with open_clip.create_model_and_transforms({f'local-dir:{options.out}'!r})")
