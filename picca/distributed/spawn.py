"""Starting one process per device on this machine, and ending all of them when one fails."""

import multiprocessing
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from picca.distributed.cluster import RankInfo, join_group
from picca.distributed.signals import on_stop_signals
from picca.distributed.watchdog import Watchdog
from picca.distributed.world import PeerLostError, World
from picca.errors import PiccaError, Stopped

Result = TypeVar("Result")

START_METHOD: Any = "spawn"  # CUDA does not survive a fork


def spawn(work: Callable[[World], Result], devices: int, accelerator: str, hang_timeout: int = 600) -> Result:
    """Run `work`, which must be picklable, in every process. Returns rank 0's result."""
    gpus = torch.cuda.device_count()
    if accelerator != "cpu" and 0 < gpus < devices:
        raise PiccaError(f"trainer.devices={devices}, but this machine has {gpus} GPU(s). Lower it.")
    context = multiprocessing.get_context(START_METHOD)
    threads = max(1, torch.get_num_threads() // devices)
    processes: dict[Connection, Any] = {}
    received: list[int] = []

    def forward(number: int) -> None:
        received.append(number)
        for process in processes.values():
            if process.is_alive():
                os.kill(process.pid, number)

    with tempfile.TemporaryDirectory() as meeting_place, on_stop_signals(forward):
        store = str(Path(meeting_place) / "store")
        try:
            for rank in range(devices):
                receiver, sender = context.Pipe(duplex=False)
                rank_info = RankInfo(rank, devices, rank, devices)
                arguments = work, rank_info, accelerator, store, threads, hang_timeout, sender
                process = context.Process(target=_run_rank, args=arguments, name=f"Rank {rank}")
                process.start()
                processes[receiver] = process
                sender.close()
            return _collect(processes, received)
        finally:
            for process in processes.values():
                process.kill()
                process.join()


def _collect(processes: dict[Connection, Any], received: list[int]) -> Any:
    outcomes: dict[Connection, Any] = {}
    while waiting := [receiver for receiver in processes if receiver not in outcomes]:
        # Also poll each process: its data workers can keep its pipe open after it dies.
        ready = wait(waiting, timeout=0.5)
        for receiver in (each for each in waiting if each in ready or not processes[each].is_alive()):
            outcomes[receiver] = outcome = _outcome(receiver, processes[receiver], received)
            # Keep waiting after Stopped (rank 0 must save) and PeerLostError (another rank has the cause).
            if isinstance(outcome, Exception) and not isinstance(outcome, PeerLostError):
                raise outcome
    for outcome in sorted(outcomes.values(), key=lambda outcome: isinstance(outcome, PeerLostError)):
        if isinstance(outcome, BaseException):
            raise outcome
    for process in processes.values():
        process.join(30)
    return outcomes[next(iter(processes))]


def _outcome(receiver: Connection, process: Any, received: list[int]) -> Any:
    if receiver.poll():
        try:
            return receiver.recv()
        except EOFError:
            process.join()
    if received:  # the signal came while it was still starting
        raise Stopped(received[0])
    code = process.exitcode
    cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = " (often a sign of too little memory)" if code == -signal.SIGKILL else ""
    return PiccaError(f"{process.name} {cause}{hint}, so all ranks were ended.")


def _run_rank(
    work: Callable[[World], Any],
    rank_info: RankInfo,
    accelerator: str,
    store: str,
    threads: int,
    hang_timeout: int,
    parent: Connection,
) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    # Otherwise data workers would be spawned too, and each would import torch again for every test set.
    multiprocessing.set_start_method(None, force=True)
    try:
        world = join_group(rank_info, accelerator, shared := dist.FileStore(store, rank_info.size))
        with Watchdog(world, shared, hang_timeout).watching(), world.leaving_together():
            result = work(world)
        parent.send(result)
        dist.destroy_process_group()
    except Stopped as stopped:
        parent.send(stopped)
    except PiccaError as error:
        parent.send((PeerLostError if isinstance(error, PeerLostError) else PiccaError)(str(error)))
    except Exception:
        parent.send(RuntimeError(f"Rank {rank_info.rank} failed:\n{traceback.format_exc()}"))


def _exit_with_parent() -> None:
    """Exit when the parent dies, so that a killed launcher leaves no rank writing to the run's folder."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
