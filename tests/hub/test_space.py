import ast
import os
import re
import runpy
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import metadata
from types import SimpleNamespace

import pytest
from gradio_client import Client, handle_file
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hf_grounding import demo
from hf_grounding.hub import push
from hf_grounding.hub.space import TEMPLATE
from hf_grounding.pipelines import DEFAULT_MODELS, load_pipeline

from .stand_in import TOKEN

DOWNLOAD = "import huggingface_hub as hub; hub.snapshot_download('tester/birds', repo_type='space', local_dir='space')"

# Runs app.py as `python app.py` does, then reports the files of the modules that it used.
START = """
import runpy, sys
sys.path.insert(0, ".")
runpy.run_path("app.py", run_name="__main__")
print(*(module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "hf_grounding"), sep="\\n")
"""


@pytest.fixture
def space(hub, run, tmp_path):
    """The folder of a Space that was pushed, then downloaded."""
    push(run, "birds", space=True)
    subprocess.run([sys.executable, "-c", DOWNLOAD], env=hub.env, cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "space"


@contextmanager
def started(command, folder, env):
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(match[0] for line in process.stdout if (match := re.search(r"http://127\S+", line)))
            client = Client(url, verbose=False, analytics_enabled=False, token=False)
            yield client
            client.close()
        finally:
            process.terminate()
            output = process.communicate(timeout=60)[0].splitlines()
        client.last_lines = output
        assert process.returncode == 0


def assert_grounds(client, run, photo):
    result = client.predict(handle_file(photo), "a bird", api_name="/ground")
    assert result["box"] == pytest.approx(load_pipeline(run).predict(photo, ["a bird"])[0]["box"], abs=0.01)


def requirements():
    lines = (TEMPLATE / "requirements.txt").read_text().splitlines()
    return {canonicalize_name(item.name): item for item in map(Requirement, lines)}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.split(".")[0]


def test_the_space_runs_its_own_copy_of_the_package_on_the_pushed_model(hub, space, run, photo):
    with started([sys.executable, "-c", START], space, hub.env) as client:
        assert_grounds(client, run, photo)
    assert ("GET", "/tester/birds/resolve") in {(method, path[:21]) for method, path in hub.requests}

    files = [(space / line).resolve() for line in client.last_lines if line.endswith(".py")]
    assert len(files) > 10
    assert all(file.is_relative_to(space.resolve()) for file in files)
    providers = metadata.packages_distributions()
    imports = {name for file in files for name in imported_by(file)} - sys.stdlib_module_names - {"hf_grounding"}
    assert {name for name in imports if not requirements().keys() & map(canonicalize_name, providers[name])} == set()


@pytest.mark.skipif(
    not os.environ.get("HF_GROUNDING_CLEAN_INSTALL"), reason="installs several GB: set HF_GROUNDING_CLEAN_INSTALL=1"
)
def test_the_space_runs_in_a_clean_environment(hub, space, run, photo, tmp_path):
    with tempfile.TemporaryDirectory(dir=tmp_path) as environment:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        python = os.path.join(environment, "bin", "python")
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "--no-compile", "-r", space / "requirements.txt"], check=True
        )
        with started([python, "app.py"], space, hub.env | {"PYTHONPATH": ""}) as client:
            assert_grounds(client, run, photo)


@pytest.mark.parametrize("zero", ["", "true"])
def test_the_app_asks_for_a_gpu_only_on_zerogpu(monkeypatch, zero):
    served = {}
    monkeypatch.setenv("SPACES_ZERO_GPU", zero)
    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=lambda duration: "decorator"))
    monkeypatch.setattr(demo, "serve", lambda models, **options: served.update(options, models=models))
    runpy.run_path(str(TEMPLATE / "app.py"), run_name="__main__")
    assert served["models"] == DEFAULT_MODELS
    assert (served.get("gpu"), served.get("device")) == (("decorator", "cuda") if zero else (None, None))


def test_the_front_matter_and_requirements_agree_with_the_library(hub, run):
    published = push(run, "birds", space=True)
    repo = hub.repos["space", "tester/birds"]
    data = SpaceCard(repo.text("README.md")).data
    assert (repo.private, repo.commits, repo.settings["sdk"]) == (True, 1, "gradio")
    assert (data.sdk, data.models, data.app_file in repo.files) == ("gradio", ["tester/birds"], True)
    assert Requirement(f"python{metadata.metadata('transformers')['Requires-Python']}").specifier.contains(
        data.python_version
    )
    assert requirements()["gradio"].specifier.contains(data.sdk_version)
    for declared in map(Requirement, metadata.requires("hf-grounding")):
        if (listed := requirements().get(canonicalize_name(declared.name))) is not None:
            assert listed.specifier == declared.specifier, declared.name
    assert not [name for name in repo.files if name.endswith((".safetensors", ".pyc"))]

    assert "secret HF_TOKEN" in str(published)
    assert TOKEN not in repr(repo.settings) + repr(repo.files)
