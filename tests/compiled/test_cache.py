"""Graphs are made once, and never stale or damaged."""

import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from hf_grounding import SAMPLES
from hf_grounding.compiled import cache
from hf_grounding.digests import digest_model


@pytest.fixture
def traces(monkeypatch, tmp_path):
    """An empty cache, and the entries that were written to it."""
    monkeypatch.setenv("HF_GROUNDING_CACHE", str(tmp_path / "cache"))
    written, write = [], cache.write_graphs
    monkeypatch.setattr(cache, "write_graphs", lambda *args: written.append(args[-1]) or write(*args))
    return written


def score(pipe):
    return math.log(pipe.predict(SAMPLES / "cat.jpg", ["what"])[0]["score"])


def test_the_weights_content_decides_and_not_their_place(tiny_davi, on_cpu, traces, tmp_path):
    first = score(on_cpu(tiny_davi, compile=True))
    folder = shutil.copytree(tiny_davi, tmp_path / "copy")
    assert score(on_cpu(folder, compile=True)) == first and len(traces) == 1

    plain = on_cpu(tiny_davi)
    plain.model.blip.vision_model.post_layernorm.bias.data += 1
    plain.save_pretrained(folder)
    assert (
        score(on_cpu(folder, compile=True)) == pytest.approx(score(plain), rel=1e-3) != pytest.approx(first, rel=1e-3)
    )
    assert len(traces) == 2


def test_a_damaged_entry_is_made_anew(tiny_davi, on_cpu, traces):
    wanted = score(on_cpu(tiny_davi, compile=True))
    weights = traces[0] / "run_vit.bin"
    for count, damage in enumerate([lambda: weights.write_bytes(bytes(weights.stat().st_size)), weights.unlink], 2):
        damage()
        assert score(on_cpu(tiny_davi, compile=True)) == wanted and len(traces) == count


def test_callers_at_once_trace_once(tiny, traces):
    with ThreadPoolExecutor() as pool:
        callers = [(model, processor, False, digest_model(model)) for model, processor in (tiny("davi"), tiny("davi"))]
        graphs = list(pool.map(lambda arguments: cache.cached_graphs(*arguments), callers))
    assert len(traces) == 1 and [list(each) for each in graphs] == [["run_vit"]] * 2


def test_only_the_least_recently_used_entries_are_deleted(tiny_davi, on_cpu, traces, tmp_path):
    root = tmp_path / "cache" / "compiled"
    others = [root / f"{age:032x}" for age in range(cache.KEPT + 2)]
    for age, other in enumerate([*others, root / "not ours"]):
        other.mkdir(parents=True)
        os.utime(other, (0, 1000 - age))
    on_cpu(tiny_davi, compile=True)
    assert {each for each in root.iterdir() if each.is_dir()} == {*others[: cache.KEPT - 1], *traces, root / "not ours"}


def test_a_cache_that_cannot_be_written_costs_only_speed(tiny_davi, on_cpu, traces, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file")
    assert score(on_cpu(tiny_davi, compile=True)) == score(on_cpu(tiny_davi))
    assert "cannot be compiled" in caplog.text and str(tmp_path / "cache") in caplog.text
