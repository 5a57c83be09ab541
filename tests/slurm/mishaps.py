"""PI-CCA, with a mishap on cue. A run's `$MISHAPS` folder holds the cues as files."""

import os
import signal
import time
from pathlib import Path

from picca.methods.picca import PiCCA


class WithMishaps(PiCCA):
    def after_step(self):
        folder, rank = Path(os.environ["MISHAPS"]), os.environ.get("SLURM_PROCID")
        if rank == "1":
            with (folder / "steps").open("a") as steps:
                steps.write(".")
        if (folder / "slow").exists():
            time.sleep(4)
        if (folder / f"raise in {rank}").exists():
            raise ZeroDivisionError(f"a bug in rank {rank}")
        if (folder / f"kill {rank}").exists():
            signal.raise_signal(signal.SIGKILL)
        if (folder / f"freeze {rank}").exists():
            signal.raise_signal(signal.SIGSTOP)
        while (folder / f"hang {rank}").exists():
            time.sleep(1)
        return super().after_step()
