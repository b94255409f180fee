from types import SimpleNamespace

import pytest

from hf_grounding.training import threads


@pytest.mark.parametrize(
    ("environment", "words", "wanted"),
    [({}, [], [4]), ({"OMP_NUM_THREADS": "1"}, [], []), ({}, ["--num_cpu_threads_per_process", "1"], [])],
)
def test_only_the_launchers_own_default_is_undone(monkeypatch, environment, words, wanted):
    launcher, chosen = SimpleNamespace(environ=lambda: environment, cmdline=lambda: ["accelerate", *words]), []
    monkeypatch.setenv("ACCELERATE_USE_CPU", "False")
    monkeypatch.setattr("psutil.Process.parent", lambda self: launcher)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 4)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.setattr("torch.accelerator.is_available", lambda: False)
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    monkeypatch.setattr("torch.set_num_threads", chosen.append)
    threads.use_all_cores()
    assert chosen == wanted
