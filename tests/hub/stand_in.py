"""A stand-in for the Hugging Face Hub on loopback: as much of its HTTP API as pushing and loading use.

It checks tokens, visibility and large files' hashes. It has no Xet storage, no history, and builds no Spaces.
"""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER, TOKEN = "tester", "hf_stand_in_token"
REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"


@dataclass
class Repo:
    settings: dict
    files: dict = field(default_factory=dict)
    commits: int = 0

    @property
    def private(self):
        return bool(self.settings.get("private")) or self.settings.get("visibility") == "private"

    @property
    def sha(self):
        return hashlib.sha1(
            repr(sorted((path, blob_id(data)) for path, data in self.files.items())).encode()
        ).hexdigest()

    def text(self, path):
        return self.files[path].decode()


def blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def missing(code):
    return 404, {"error": code}, {"X-Error-Code": code}


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # by ("model" or "space", id)
        self.large_files = {}  # by SHA-256
        self.requests = []
        self.fault = lambda method, path, body: None  # may return a status, or "drop" to cut the connection
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def environment(self, home):
        """The variables that point a new process at this server."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "0",
        }


class Handler(BaseHTTPRequestHandler):
    ROUTES = (
        ("POST", r"/api/repos/create", "create"),
        ("POST", r"/api/validate-yaml", "validate"),
        ("PUT", r"/large/(?P<oid>\w+)", "store"),
        ("POST", rf"/api/(?P<kind>model|space)s/{REPO}/preupload/main", "preupload"),
        ("POST", rf"/api/(?P<kind>model|space)s/{REPO}/commit/main", "commit"),
        ("POST", rf"/(?:(?P<kind>space)s/)?{REPO}\.git/info/lfs/objects/batch", "batch"),
        ("GET", rf"/api/(?P<kind>model|space)s/{REPO}/tree/\w+(?:/(?P<folder>.+))?", "tree"),
        ("GET", rf"/api/(?P<kind>model|space)s/{REPO}(?:/revision/\w+)?", "info"),
        ("GET", rf"/(?:(?P<kind>space)s/)?{REPO}/resolve/\w+/(?P<path>.+)", "download"),
    )

    def respond(self):
        path = unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, path))
        fault = self.server.fault(self.command, path, self.body)
        if fault == "drop":
            return
        status, content, headers = (fault, {"error": "Refused"}, {}) if fault else self.route(path)
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(data), "Content-Type": "application/json", **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *args):
        pass

    def route(self, path):
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.command == "POST" and not known:
            return 401, {"error": "Invalid credentials in Authorization header"}, {}
        for method, pattern, action in self.ROUTES:
            if method == self.command.replace("HEAD", "GET") and (match := re.fullmatch(pattern, path)):
                parts = match.groupdict()
                if "name" in parts:
                    self.name = parts.pop("name")
                    self.repo = self.server.repos.get((parts.pop("kind") or "model", self.name))
                    if self.repo is None or (self.repo.private and not known):
                        return missing("RepoNotFound")
                return getattr(self, action)(**parts)
        return missing("EntryNotFound")

    def create(self):
        settings = json.loads(self.body)
        kind, owner = settings.get("type") or "model", settings.get("organization") or USER
        if owner != USER:
            return 403, {"error": f"You don't have the rights to create a {kind} under the namespace {owner}"}, {}
        key = (kind, f"{owner}/{settings['name']}")
        status = 409 if key in self.server.repos else 200
        self.server.repos.setdefault(key, Repo(settings))
        return status, {"url": f"{self.server.url}/{'spaces/' * (kind == 'space')}{key[1]}"}, {}

    def validate(self):
        return 200, {}, {}

    def preupload(self):
        def plan(path):
            large, data = path.endswith((".safetensors", ".jpg")), self.repo.files.get(path)
            oid = None if data is None else hashlib.sha256(data).hexdigest() if large else blob_id(data)
            return {"path": path, "uploadMode": "lfs" if large else "regular", "shouldIgnore": False, "oid": oid}

        return 200, {"files": [plan(file["path"]) for file in json.loads(self.body)["files"]]}, {}

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.server.large_files:
                item["actions"] = {"upload": {"href": f"{self.server.url}/large/{item['oid']}"}}
        return 200, {"objects": objects}, {}

    def store(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            return 400, {"error": "Wrong hash"}, {}
        self.server.large_files[oid] = self.body
        return 200, {}, {}

    def commit(self):
        for line in self.body.splitlines():
            entry = json.loads(line)
            value = entry["value"]
            if entry["key"] == "file":
                self.repo.files[value["path"]] = base64.b64decode(value["content"])
            elif entry["key"] == "lfsFile":
                self.repo.files[value["path"]] = self.server.large_files[value["oid"]]
            elif entry["key"] == "deletedFile":
                del self.repo.files[value["path"]]
        self.repo.commits += 1
        return (
            200,
            {"commitUrl": f"{self.server.url}/{self.name}/commit/{self.repo.sha}", "commitOid": self.repo.sha},
            {},
        )

    def tree(self, folder):
        files = [
            {"type": "file", "path": path, "size": len(data), "oid": blob_id(data)}
            for path, data in self.repo.files.items()
            if not folder or path.startswith(f"{folder}/")
        ]
        return (200, files, {}) if files or not folder else missing("EntryNotFound")

    def info(self):
        siblings = [{"rfilename": path} for path in self.repo.files]
        return 200, {"id": self.name, "sha": self.repo.sha, "private": self.repo.private, "siblings": siblings}, {}

    def download(self, path):
        if path not in self.repo.files:
            return missing("EntryNotFound")
        data = self.repo.files[path]
        return 200, data, {"ETag": f'"{blob_id(data)}"', "X-Repo-Commit": self.repo.sha}
