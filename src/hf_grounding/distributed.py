"""A clean end for processes that were launched together."""

import atexit
import gc
from functools import cache

from torch import distributed

__all__ = ["disconnect_at_exit"]


@cache
def disconnect_at_exit() -> None:
    """End the process group's threads while Python still runs. One that frees a tensor later aborts the process."""
    # This module's default arguments would keep a group alive that exists when it is imported.
    import torch.distributed.nn  # noqa: F401

    atexit.register(_disconnect)


def _disconnect() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
    gc.collect()  # a model that was trained on several processes holds the group, too
