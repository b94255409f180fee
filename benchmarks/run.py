"""Time hf_grounding and its baselines side by side, and print a Markdown table. Run it on an idle machine."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from cases import DEVICE, GROUPS
from transformers.utils import logging


def measure(group: str, case: str, seconds: float) -> tuple[float, float]:
    """Return the median seconds of a case and its peak memory in GB: the device's, or the largest process's."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    times: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        call = GROUPS[group][case](Path(folder))
        # The first call warms up, unless it is so long that this makes no difference.
        while not times or sum(times[1:]) < seconds > times[0] / 3:
            start = time.perf_counter()
            call()
            if DEVICE.type != "cpu":
                torch.accelerator.synchronize()
            times.append(time.perf_counter() - start)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak *= 1 if sys.platform == "darwin" else 1024
    if DEVICE.type != "cpu":
        peak = torch.accelerator.max_memory_allocated() or peak
    return statistics.median(times[1:] or times), peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seconds", type=float, default=6, help="how long to repeat each case")
    args = parser.parse_args()
    print(f"Device: {DEVICE}, threads: {torch.get_num_threads()}, torch {torch.__version__}\n")
    print("| Group | Case | ms | Speed against the group's first | Peak GB |\n|---|---|--:|--:|--:|")
    for group in args.groups:
        baseline = None
        for case in GROUPS[group]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, peak = fresh.submit(measure, group, case, args.seconds).result()
            baseline = baseline or seconds
            print(f"| {group} | {case} | {seconds * 1000:,.0f} | {baseline / seconds:.2f}x | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
