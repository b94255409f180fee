"""No request makes the server open a path or fetch a URL. The only URL offered is a loopback server of the test's."""

import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from gradio import processing_utils, routes
from gradio_client import handle_file

from hf_grounding.demo import guard, uploads

META = {"meta": {"_type": "gradio.FileData"}}


@pytest.fixture
def bait(monkeypatch):
    """A URL that must not be asked for. Gradio itself spares loopback, so its two fetchers are watched too."""
    visits = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            self.send_error(404)

    async def fetch(url, *args, **kwargs):
        visits.append(url)
        raise OSError(url)

    monkeypatch.setattr(processing_utils, "async_ssrf_protected_download", fetch)
    monkeypatch.setattr(routes, "secure_url_stream_response", fetch)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/photo.jpg"
        server.shutdown()
    assert visits == []


@pytest.fixture
def api(url):
    with httpx.Client(base_url=f"{url}gradio_api/", trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def uploaded(api, photo):
    return api.post("upload", files={"files": ("photo.jpg", Path(photo).read_bytes())}).json()[0]


def call(api, *data):
    """The last event of a call through the plain HTTP API."""
    event = api.post("call/ground", json={"data": data}).json()["event_id"]
    return api.get(f"call/ground/{event}").text


def test_an_upload_works_over_plain_http(api, uploaded, finder, photo):
    result = json.loads(call(api, {"path": uploaded} | META, "a dog").rpartition("data:")[2])
    assert result == finder.predict(photo, ["a dog"])
    assert api.get(f"file={uploaded}").content == Path(photo).read_bytes()


def test_paths_and_urls_are_refused_in_every_input_of_every_event(api, url, uploaded, bait, photo):
    events = httpx.get(f"{url}config", trust_env=False).json()["dependencies"]
    for target in (bait, str(photo), f"{Path(uploaded).parent}/../../..{photo}", "setup.py"):
        for file in ({"path": target}, {"path": target} | META, [{"nested": {"path": target} | META}]):
            for data in ([file, "a dog"], [{"path": uploaded} | META, file]):
                assert api.post("call/ground", json={"data": data}).status_code == 422
                assert api.post("call/v2/ground", json={"photo": data[0], "text": data[1]}).status_code == 422
                for event in events:
                    body = {"data": data, "fn_index": event["id"], "session_hash": "test"}
                    assert api.post("queue/join", json=body).status_code == 422


def test_the_python_client_is_told_why_a_url_is_refused(client, bait):
    with pytest.raises(Exception, match="must be uploaded"):
        client.predict(handle_file(bait), "a dog", api_name="/ground")


def test_a_bare_string_is_never_opened(api, uploaded, bait, photo, finder):
    for target in (bait, str(photo), {"url": bait} | META):
        assert "event: error" in call(api, target, "a dog")
    result = call(api, {"path": uploaded, "url": bait} | META, bait)
    assert json.loads(result.rpartition("data:")[2]) == finder.predict(photo, [bait])


def test_no_route_relays_a_url_or_serves_a_local_file(api, bait, photo):
    for route in ("file=", "file%3D", "file/", "proxy="):
        for target in (bait, photo):
            assert api.get(f"{route}{target}").status_code in (403, 404)
    for route in ("process_recording", "component_server", "run/ground", "api/ground"):
        assert api.post(route, json={"data": []}).json()["detail"] == "This demo has no such route."


def test_large_bodies_are_refused(api, monkeypatch):
    assert api.post("call/ground", json={"data": [None, "x" * guard.MAX_JSON_BYTES]}).status_code == 413
    assert api.post("call/ground", content="[" * 100_000).status_code == 400
    response = api.post("upload", files={"files": ("big.jpg", bytes(uploads.MAX_BYTES + 1))})
    assert response.status_code == 413

    monkeypatch.setattr(guard, "MAX_BYTES", 1000)
    many = api.build_request("POST", "upload", files=[("files", (f"{index}.jpg", bytes(900))) for index in range(400)])
    body = many.read()
    assert api.send(many).status_code == 413
    undeclared = api.post("upload", content=iter([body]), headers={"Content-Type": many.headers["Content-Type"]})
    assert undeclared.status_code == 413


def test_an_upload_that_breaks_off_leaves_no_part_behind(api):
    folder = Path(os.environ["GRADIO_TEMP_DIR"])

    def wait_for_parts(count):
        deadline = time.monotonic() + 30
        while sum(path.is_file() for path in folder.iterdir()) != count:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    request = api.build_request("POST", "upload", files={"files": ("photo.jpg", bytes(100_000))})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
        connection.sendall(f"POST /gradio_api/upload HTTP/1.1\r\n{head}\r\n".encode() + request.read()[:50_000])
        wait_for_parts(1)
    wait_for_parts(0)
