"""The demo's models: each loads when first needed, and one that fails leaves the other working."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from PIL import Image

from ..explain import Explanation, explain
from ..hardware import best_device, check_int8
from ..models import family_of
from ..pipelines import DEFAULT_MODELS, load_pipeline

FIND, ASK = "visual-grounding", "answer-grounding"

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

logger = logging.getLogger(__name__)


def choose_models(checkpoints: Iterable[str]) -> dict[str, str]:
    """Give each checkpoint its task, and the other tasks their built-in checkpoints."""
    chosen: dict[str, str] = {}
    for checkpoint in checkpoints:
        task = family_of(checkpoint).processor.task
        if task in chosen:
            raise ValueError(f"{chosen[task]} and {checkpoint} are both {task} models. The demo runs one of each task.")
        chosen[task] = checkpoint
    return DEFAULT_MODELS | chosen


class Backend:
    """Runs one checkpoint for each task.

    Args:
        models: The checkpoint of each task.
        gpu: ZeroGPU's decorator. It runs each call in a forked process that is soon gone, so the models are then
            loaded at once, in this one.
        **options: `device` and `dtype`, as for `load_pipeline`. Unless a float is named, the models are compiled.
    """

    def __init__(self, models: Mapping[str, str], gpu: Decorator | None = None, **options: Any) -> None:
        if not models or not models.keys() <= DEFAULT_MODELS.keys():
            raise ValueError(f"The demo's tasks are {list(DEFAULT_MODELS)}, but it was given {list(models)}.")
        if options.get("dtype") == "int8":
            check_int8(options.get("device") or best_device())
        self.models, self._options = dict(models), options
        self._pipes: dict[str, Any] = {}
        self._loading = threading.Lock()  # from_pretrained changes torch's global state while it runs
        self._running = threading.Lock()  # and tracing one model would catch another thread's calls to the other

        # Plain functions of plain values, because ZeroGPU pickles what goes in and out.
        def predict(task: str, photo: Image.Image, texts: list[str]) -> list[dict[str, Any]]:
            with self._running:
                return self._pipes[task].predict(photo, texts)

        def look(photo: Image.Image, text: str) -> Explanation:
            with self._running:
                return explain(self._pipes[FIND], photo, text)

        self._predict: Callable[..., Any] = gpu(predict) if gpu else predict
        self._look: Callable[..., Any] = gpu(look) if gpu else look
        if gpu:
            for task in self.models:
                with suppress(OSError):  # logged, and reported to whoever calls that model
                    self.load(task)

    def is_loaded(self, task: str) -> bool:
        return task in self._pipes

    def load(self, task: str) -> None:
        """Load the task's model unless that is done. After a failure, the next call tries again."""
        if self.is_loaded(task):
            return
        with self._loading:
            try:
                if not self.is_loaded(task):
                    self._pipes[task] = self._open(task)
            except Exception as error:  # The cause may name the server's files, so only its log gets that.
                logger.exception("Could not load %s", self.models[task])
                raise OSError(
                    "The model could not be loaded; the server's log says why. Its first use needs the network, "
                    "and a private model needs HF_TOKEN."
                ) from error

    def _open(self, task: str) -> Any:
        dtype = self._options.get("dtype")
        options: dict[str, Any] = self._options | ({"dtype": None} if dtype == "int8" else {})
        pipe = load_pipeline(self.models[task], task, **options)
        with self._running:
            return pipe.compile(int8=bool(dtype)) if dtype in (None, "int8") else pipe

    def predict(self, task: str, photo: Image.Image, texts: list[str]) -> list[dict[str, Any]]:
        self.load(task)
        return self._predict(task, photo, texts)

    def explain(self, photo: Image.Image, text: str) -> Explanation:
        self.load(FIND)
        return self._look(photo, text)
