import pytest

from hf_grounding import compiled, load_pipeline
from hf_grounding.hardware import is_x86


@pytest.fixture(autouse=True)
def tiny_models_compile(monkeypatch):
    if not is_x86("cpu"):
        pytest.skip("the compiled path is for x86")
    monkeypatch.setattr(compiled, "FEWEST_WEIGHTS", 0)


@pytest.fixture
def on_cpu():
    return lambda model, dtype="float32", **options: load_pipeline(model, device="cpu", dtype=dtype, **options)


@pytest.fixture
def graph_calls(monkeypatch):
    """The number of rows of each call to a graph."""
    calls, call = [], compiled.CompiledPart.__call__
    monkeypatch.setattr(compiled.CompiledPart, "__call__", lambda *args: calls.append(len(args[1])) or call(*args))
    return calls
