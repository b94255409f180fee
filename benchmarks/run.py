"""Time hf_grounding and its baselines side by side, and print a Markdown table. Run it on an idle machine."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from cases import DAVI, DEVICE, QMVG, Setting
from groups import GROUPS, runs_here
from transformers.utils import logging

from hf_grounding import load_pipeline


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    hush = logging.disable_progress_bar
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=hush) as fresh:
        return fresh.submit(function, *arguments).result()


def fill_caches() -> None:
    """Download and compile, so that no case pays for what happens once."""
    for model in (QMVG, DAVI):
        for dtype in (None, "int8") if runs_here("int8") else (None,):
            load_pipeline(model, dtype=dtype, compile=True)


def measure(group: str, case: str, args: argparse.Namespace) -> tuple[float, float, str]:
    """Return a case's median seconds, its peak GB (the device's, or the largest process's), and its accuracy."""
    logging.set_verbosity_error()
    times: list[float] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        call = GROUPS[group][case].set_up(Setting(folder, stack, {QMVG: args.phrases, DAVI: args.questions}))
        for _ in range(3 if "CUDA" in case else 0):  # they compile, record and then replay
            call()
        # The first call warms up, unless it is so long that this makes no difference.
        while not times or sum(times[1:]) < args.seconds > times[0] / 2:
            start = time.perf_counter()
            result = call()
            if DEVICE.type != "cpu":
                torch.accelerator.synchronize()
            times.append(time.perf_counter() - start)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak *= 1 if sys.platform == "darwin" else 1024
    if DEVICE.type != "cpu":
        peak = torch.accelerator.max_memory_allocated() or peak
    return statistics.median(times[1:] or times), peak / 1e9, result if isinstance(result, str) else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seconds", type=float, default=6, help="how long to repeat each case")
    for kind in ("phrases", "questions"):
        about = f"labelled {kind} to measure accuracy on (default: generated scenes)"
        parser.add_argument(f"--{kind}", type=lambda path: Path(path).absolute(), metavar="FILE", help=about)
    args = parser.parse_args()
    in_fresh_process(fill_caches)
    print(f"Device: {DEVICE}, threads: {torch.get_num_threads()}, torch {torch.__version__}\n")
    print(
        "| Group | Case | ms a row | Speed against the group's first | Peak GB | Accuracy |\n|---|---|--:|--:|--:|---|"
    )
    for group in args.groups:
        baseline = None
        for case in filter(runs_here, GROUPS[group]):
            seconds, peak, accuracy = in_fresh_process(measure, group, case, args)
            seconds /= GROUPS[group][case].rows
            baseline = baseline or seconds
            cells = [group, case, f"{seconds * 1000:,.0f}", f"{baseline / seconds:.2f}x", f"{peak:.2f}", accuracy]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
