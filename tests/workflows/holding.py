"""A callback that lets a test choose the moment at which a run is stopped, at no cost in cores."""

import os
import time
from pathlib import Path

import pytorch_lightning as pl


class Hold(pl.Callback):
    """While RUN.hold exists, rank 0 waits in the second epoch's first step, and the others in its all-reduce.

    Each rank first adds a line to that file: its rank, its process id and its node.
    """

    def on_before_backward(self, trainer, *_):
        file = Path(trainer.default_root_dir).with_suffix(".hold")
        if trainer.current_epoch and file.exists():
            with file.open("a") as lines:
                lines.write(f"{trainer.global_rank} {os.getpid()} {os.uname().nodename}\n")
            while trainer.is_global_zero:
                time.sleep(1)
