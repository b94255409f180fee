"""`examples/train.py` under real launchers."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from .runs import FROZEN, NO_DROPOUT, ROOT, flags, log, run, state

SCRIPT = str(ROOT / "examples" / "train.py")
LAUNCH = [sys.executable, "-m", "accelerate.commands.launch"]


def on_two_processes(arguments, environment):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    done = subprocess.run(
        [*command, f"--master_port={port}", SCRIPT, *arguments],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("processes: 2,") == 1


@pytest.mark.parametrize("mode", [{"freeze_epochs": 0.5}, FROZEN], ids=["photos", "cached"])
def test_two_processes_do_what_one_does(mode, write_rows, clean_exit):
    lines = Path(write_rows("val.jsonl", 3)).read_text().splitlines(True)
    Path("val.jsonl").write_text("".join(lines[:7]))  # neither 7 rows nor a batch of 5 divides evenly
    fields = {"train_data": write_rows("a.jsonl"), "validation_data": "val.jsonl", "batch_size": 5, "accumulation": 2}
    fields |= mode | NO_DROPOUT | {"steps": 4, "max_grad_norm": 0}
    on_two_processes(flags("two", **fields), clean_exit)
    run("one", **fields | {"cache_dir": "own cache"})
    one, two = ([each["exp_avg"] for each in state(name)["optimizer"]["state"].values()] for name in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=0.02, atol=1e-3)
    assert log("two")[0]["loss"] == pytest.approx(log("one")[0]["loss"], rel=1e-4)
    one, two = (log(name)[-1]["validation"]["val.jsonl"] for name in ("one", "two"))
    assert (two["count"], two["mean_iou"]) == (7, pytest.approx(one["mean_iou"], abs=1e-3))


def test_terminating_accelerate_launch_saves_first():
    arguments = flags(steps=10**6, validate_every=10**6, workers=1)
    with open("output", "w") as output:
        launcher = subprocess.Popen([*LAUNCH, "--num_processes=1", SCRIPT, *arguments], stdout=output, stderr=output)
        try:
            while launcher.poll() is None and "Training:" not in Path("output").read_text():
                time.sleep(0.1)
            time.sleep(2)
            assert not Path("out/training/state.pt").exists()
        finally:
            launcher.send_signal(signal.SIGTERM)
            launcher.wait(120)
    assert state()["progress"]["step"] > 0, Path("output").read_text()
