"""Keeps visitors from making the server open a path or fetch a URL.

Before an app's own code runs, Gradio downloads any URL that it finds as a file's path in any input, and its `file=`
route relays URLs too. Neither can be turned off, so requests are checked on their way in.
"""

import json
import re
from typing import Any

from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .uploads import MAX_BYTES, UPLOADS_ONLY, Uploads

MAX_JSON_BYTES = 2**18

_API = "/gradio_api/"
# What the page and the API clients use. The rest (proxy, recordings, deep links, editing, ...) stays shut.
_ROUTES = re.compile(
    r"(info|openapi\.json|startup-events|app_id|upload|upload_progress|cancel|reset|queue/(join|data|status)"
    r"|heartbeat/[^/]+|call(/[\w-]+){1,3})/?"
)


class _Refusal(Exception):
    """A status code and its reason."""


class Guard:
    """ASGI middleware that lets a request through only if each file it names was uploaded."""

    def __init__(self, app: ASGIApp, uploads: Uploads) -> None:
        self.app, self.uploads = app, uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                receive = await self._admit(Request(scope, receive))
        except _Refusal as refusal:
            status, reason = refusal.args
            await JSONResponse({"detail": reason}, status)(scope, receive, send)
        except ClientDisconnect:
            return
        else:
            await self.app(scope, receive, send)

    async def _admit(self, request: Request) -> Receive:
        """Check a request, and return the function from which the app can read its body."""
        _, is_api, route = request.scope["path"].partition(_API)
        if route.startswith("file="):
            if not self.uploads.holds(route.removeprefix("file=")):
                raise _Refusal(403, "This demo serves only its own uploads and results.")
        elif is_api and not _ROUTES.fullmatch(route):
            raise _Refusal(404, "This demo has no such route.")
        if request.method != "POST":
            return request.receive
        if route.rstrip("/") == "upload":  # Gradio limits each file, but takes a thousand at once.
            if int(request.headers.get("content-length", 0)) > MAX_BYTES + MAX_JSON_BYTES:
                raise _Refusal(413, f"A photo can have at most {MAX_BYTES // 2**20} MB.")
            return _limited(request.receive, MAX_BYTES + MAX_JSON_BYTES)

        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_JSON_BYTES:
                raise _Refusal(413, "The request is too long. Send a photo as an upload, and a shorter text.")
        try:
            json.loads(body or "null", object_hook=self._check_file)
        except (ValueError, RecursionError) as error:
            raise _Refusal(400, "The request is not valid JSON.") from error
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        return replay

    def _check_file(self, value: dict[str, Any]) -> dict[str, Any]:
        if value.get("path") is not None and not self.uploads.holds(value["path"]):
            # In the shape of Gradio's own validation errors, whose message its clients show.
            failure = {"__type__": "validate", "is_valid": False, "parameter_name": "photo", "message": UPLOADS_ONLY}
            raise _Refusal(422, [failure])
        return value


def _limited(receive: Receive, limit: int) -> Receive:
    """End an upload that passes `limit` bytes or breaks off, with the error that makes Gradio delete its parts."""

    async def counting() -> Message:
        nonlocal limit
        message = await receive()
        limit -= len(message.get("body", b""))
        if limit < 0:
            raise MultiPartException("The upload exceeded the maximum allowed size.")
        if message["type"] == "http.disconnect":
            raise MultiPartException("The upload broke off.")
        return message

    return counting
