"""What happens on a click or an API call. Inputs arrive as the visitor sent them, so each is checked here."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from ..drawing import draw_predictions
from . import reports
from .backend import ASK, FIND, Backend
from .uploads import Uploads

MAX_PHRASES = 10
_SMALLEST, _LARGEST = 900, 1600  # the longer side of a result's picture

Updates = Iterator[tuple[Any, ...]]


class Actions:
    """The demo's handlers. Those of the page yield a report first, then values for the tab's other outputs."""

    def __init__(self, backend: Backend, uploads: Uploads) -> None:
        self.backend, self.uploads = backend, uploads

    def find(self, upload: Any, text: Any) -> Updates:
        yield from self._respond(FIND, upload, text, lambda photo, text: self._show(FIND, photo, _phrases(text)), 3)

    def answer(self, upload: Any, text: Any) -> Updates:
        yield from self._respond(ASK, upload, text, lambda photo, text: self._show(ASK, photo, [text]), 3)

    def look(self, upload: Any, text: Any) -> Updates:
        yield from self._respond(FIND, upload, text, self._show_stages, 2)

    def ground(self, photo: gr.FileData, text: str) -> dict:
        """Find one phrase. Returns `box`, as [x0, y0, x1, y1] in pixels of the upright photo, and `score`."""
        return self._call(FIND, photo, text)

    def ask(self, photo: gr.FileData, question: str) -> dict:
        """Answer a question about a photo. Returns `answer`, `score`, the evidence's `mask` (a PNG) and its `box`."""
        return self._call(ASK, photo, question)

    def _call(self, task: str, upload: Any, text: Any) -> dict[str, Any]:
        try:
            (prediction,) = self.backend.predict(task, self.uploads.photo(upload), [_checked(task, text)])
        except (OSError, ValueError) as error:
            raise gr.Error(str(error), print_exception=False) from error
        if "mask" in prediction:
            prediction["mask"] = gr.FileData(path=str(self._save(prediction["mask"], "mask.png"))).model_dump()
        return prediction

    def _respond(self, task: str, upload: Any, text: Any, show: Callable[..., tuple[Any, ...]], parts: int) -> Updates:
        """Say what is going on, then give what `show` makes of the input, or hide the tab's `parts` and say why."""
        try:
            photo, text = self.uploads.photo(upload), _checked(task, text)
            loading = "Loading the model. The first time, that includes a download and can take a few minutes…"
            yield reports.notice("Looking…" if self.backend.is_loaded(task) else loading, "busy"), *[gr.skip()] * parts
            report, *values = show(photo, text)
        except (OSError, ValueError) as error:
            yield reports.notice(str(error), "problem"), *hidden(parts)
        except Exception:
            yield reports.notice("That failed; the server's log says why.", "problem"), *hidden(parts)
            raise
        else:
            yield report, *(gr.update(value=value, visible=True) for value in values)

    def _show(self, task: str, photo: Image.Image, texts: list[str]) -> tuple[str, str, str, str]:
        """The report, the picture (to show, and to download) and the JSON of `hf-grounding predict`."""
        predictions = self.backend.predict(task, photo, texts)
        side = min(max(*photo.size, _SMALLEST), _LARGEST)
        picture = str(self._save(draw_predictions(photo, texts, predictions, side), "result.png"))
        field = "text" if task == FIND else "question"
        rows = [
            {field: text} | {key: value for key, value in prediction.items() if key != "mask"}
            for text, prediction in zip(texts, predictions, strict=True)
        ]
        data = self.uploads.new_file("result.json")
        data.write_text(json.dumps(rows, indent=2), encoding="utf-8")
        return reports.findings(texts, predictions, photo.size), picture, picture, str(data)

    def _show_stages(self, photo: Image.Image, text: str) -> tuple[str, str, str]:
        explanation = self.backend.explain(photo, text)
        report = reports.findings([text], [explanation.prediction], photo.size)
        return report, reports.stages(explanation), str(self._save(explanation.sheet(), "how-it-looked.png"))

    def _save(self, image: Image.Image, name: str) -> Path:
        path = self.uploads.new_file(name)
        image.save(path, compress_level=2)
        return path


def hidden(count: int) -> list[dict[str, Any]]:
    """Updates that empty and hide `count` components."""
    return [gr.update(value=None, visible=False) for _ in range(count)]


def _checked(task: str, text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("Type what to find first." if task == FIND else "Type a question first.")
    return text.strip()


def _phrases(text: str) -> list[str]:
    phrases = [line.strip() for line in text.splitlines() if line.strip()]
    if len(phrases) > MAX_PHRASES:
        raise ValueError(f"That is {len(phrases)} phrases. Send at most {MAX_PHRASES} at a time.")
    return phrases
