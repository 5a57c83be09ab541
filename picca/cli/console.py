"""Console output of `picca` and `picca-train`: plain log lines, and errors without a traceback."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from picca.errors import PiccaError, Stopped


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def configure_logging(is_main: bool = True) -> None:
    """Ranks other than the main one log only errors, to avoid duplicate lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("picca")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO if is_main else logging.ERROR)
    # Hydra leaves the root at INFO, where libraries log every request.
    logging.getLogger().setLevel(logging.WARNING)


@contextmanager
def plain_failures() -> Iterator[None]:
    try:
        yield
    except PiccaError as error:
        sys.exit(f"Error: {error}")
    except Stopped as stopped:
        sys.exit(128 + stopped.signal)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        sys.exit(128 + signal.SIGPIPE)
