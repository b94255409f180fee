"""Using the whole CPU under `accelerate launch`."""

import os

import psutil
import torch


def use_all_cores() -> None:
    """Undo the launcher's default of one thread for a lone process on a CPU. A number that the user chose stands."""
    launched_alone = os.environ.get("ACCELERATE_USE_CPU") == "False" and "WORLD_SIZE" not in os.environ
    if not launched_alone or torch.accelerator.is_available() or (launcher := psutil.Process().parent()) is None:
        return
    chosen = "OMP_NUM_THREADS" in launcher.environ() or any("threads" in word for word in launcher.cmdline())
    if not chosen and torch.get_num_threads() == 1:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        torch.set_num_threads(min(psutil.cpu_count(logical=False) or 1, allowed or 1))
