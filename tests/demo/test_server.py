import os
import pickle
import shutil
import socket
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from gradio import route_utils
from gradio_client import handle_file
from gradio_client.exceptions import AppError

from hf_grounding import demo
from hf_grounding.cli import main
from hf_grounding.demo import backend, page, running, server
from hf_grounding.demo.backend import ASK, FIND, Backend
from hf_grounding.photos import load_photo


def test_it_is_private_by_default_and_leaves_nothing_behind(tiny_qmvg, connect, photo):
    with running({FIND: tiny_qmvg}) as url:
        connect(url).predict(handle_file(photo), "a dog", api_name="/ground")
        folder = Path(os.environ["GRADIO_TEMP_DIR"])
        assert list(folder.rglob(Path(photo).name))
        assert folder.stat().st_mode & 0o077 == 0
        listening = [item.laddr for item in psutil.Process().net_connections() if item.status == "LISTEN"]
        assert [address.ip for address in listening if address.port == urlsplit(url).port] == ["127.0.0.1"]
        assert httpx.get(f"{url}config", trust_env=False).json()["analytics_enabled"] is False
    assert not folder.exists()


def test_uploads_and_results_are_deleted_while_it_runs(tiny_davi, connect, photo, monkeypatch):
    monkeypatch.setattr(page, "CLEANING", (1, 2))
    answered, delete = threading.Event(), route_utils.delete_files_created_by_app
    # On a slow machine the upload would go before its turn comes.
    monkeypatch.setattr(route_utils, "delete_files_created_by_app", lambda *a: answered.is_set() and delete(*a))
    with running({ASK: tiny_davi}) as url:
        folder = Path(os.environ["GRADIO_TEMP_DIR"])

        def files():
            return {path for path in folder.rglob("*") if path.is_file()}

        examples, client = files(), connect(url)
        result = client.predict(handle_file(photo), "What?", api_name="/ask")
        assert "answer" in result and files() > examples
        answered.set()
        deadline = time.monotonic() + 20
        while files() != examples and time.monotonic() < deadline:
            time.sleep(0.2)
        assert files() == examples


def test_models_load_on_first_use_and_one_that_fails_spares_the_other(
    tiny_qmvg, tiny_davi, connect, photo, tmp_path, monkeypatch
):
    loads, load = [], backend.load_pipeline
    monkeypatch.setattr(backend, "load_pipeline", lambda model, task: loads.append(task) or load(model, task))
    late = tmp_path / "late"
    late.mkdir()
    with running({FIND: tiny_qmvg, ASK: late}) as url:
        client = connect(url)
        assert loads == []
        with pytest.raises(AppError, match="could not be loaded") as error:
            client.predict(handle_file(photo), "What?", api_name="/ask")
        assert str(tmp_path) not in str(error.value)
        for _ in range(2):
            assert len(client.predict(handle_file(photo), "a dog", api_name="/ground")["box"]) == 4
        shutil.copytree(tiny_davi, late, dirs_exist_ok=True)
        assert "answer" in client.predict(handle_file(photo), "What?", api_name="/ask")
    assert loads == [ASK, FIND, ASK]


def test_under_zerogpu_models_load_first_and_calls_survive_pickling(tiny_qmvg, tiny_davi, photo, finder):
    calls = []

    def gpu(function):
        def call(*args):
            calls.append(function.__name__)
            return pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(args)))))

        return call

    models, image = Backend({FIND: tiny_qmvg, ASK: tiny_davi}, gpu=gpu), load_photo(photo)
    assert models.is_loaded(FIND) and models.is_loaded(ASK)
    assert models.predict(FIND, image, ["a dog"]) == finder.predict(photo, ["a dog"])
    assert models.predict(ASK, image, ["What?"])[0]["mask"].size == image.size
    assert models.explain(image, "a dog").text == "a dog"
    assert calls == ["predict", "predict", "look"]


def test_the_command_gives_each_checkpoint_its_task(tiny_qmvg, tiny_davi, monkeypatch, capsys):
    served = []
    monkeypatch.setattr(demo, "serve", lambda models, **options: served.append((models, options["host"])))
    assert main(["demo", "--model", str(tiny_davi)]) == 0
    assert served == [({FIND: "qmvg-swin-s", ASK: str(tiny_davi)}, "127.0.0.1")]
    assert main(["demo", "--model", str(tiny_qmvg), "--model", str(tiny_qmvg)]) == 1
    assert "one of each task" in capsys.readouterr().err


def test_the_queue_is_bounded(tiny_qmvg, photo, monkeypatch):
    go = threading.Event()
    monkeypatch.setattr(server, "MAX_WAITING", 3)
    monkeypatch.setattr(Backend, "predict", lambda *args: [{"waited": go.wait(60)}])
    with (
        running({FIND: tiny_qmvg}) as url,
        httpx.Client(base_url=f"{url}gradio_api/", trust_env=False, timeout=60) as api,
    ):
        (path,) = api.post("upload", files={"files": ("photo.jpg", photo.read_bytes())}).json()
        statuses = [api.post("call/ground", json={"data": [{"path": path}, "a dog"]}).status_code for _ in range(8)]
        go.set()
    assert statuses[:3] == [200] * 3
    assert statuses.count(503) in (4, 5)  # the first may have left the queue to run


def test_a_busy_port_is_named(tiny_qmvg):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=str(port)), running({FIND: tiny_qmvg}, port=port):
            pass
