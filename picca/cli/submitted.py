"""A job that Hydra's submitit launcher runs on a node, where `main` is not on the stack."""

import atexit
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from picca.distributed.watchdog import exit_at_once
from picca.errors import Stopped


@contextmanager
def as_submitit_expects() -> Iterator[None]:
    """Does nothing under any other launcher."""
    if "SUBMITIT_FOLDER" not in os.environ:
        yield
        return
    try:
        yield
    except Stopped as stopped:
        if stopped.signal == signal.SIGUSR2:  # the run is saved, so submitit's own handler may requeue it
            signal.raise_signal(stopped.signal)
        raise SystemExit(128 + stopped.signal) from stopped
    except Exception:
        # Hydra hands the exception to the launcher as a result, and Slurm would record a success.
        atexit.register(exit_at_once)
        raise
