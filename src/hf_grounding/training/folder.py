"""A run's folder: the checkpoint and its summary at the top, and all that is only for training in `training/`."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout
from matplotlib.figure import Figure
from safetensors import SafetensorError

from ..files import atomic_path
from ..models.builtin import refuse_builtin
from .recipe import Recipe

_STATE, _RECIPE = Path("training/state.pt"), Path("training/recipe.yaml")


def recorded_recipe(output_dir: str) -> Path | None:
    """The settings of the run that is saved in this folder, if there is one."""
    state, recipe = (Path(output_dir).expanduser() / name for name in (_STATE, _RECIPE))
    return recipe if state.exists() and recipe.exists() else None


class RunFolder:
    """Writes a run's files, each atomically."""

    def __init__(self, recipe: Recipe) -> None:
        numbered = (Path("outputs", f"run-{number}") for number in count(1))
        self.recipe = recipe
        self.path = Path(recipe.output_dir or next(path for path in numbered if not path.exists())).expanduser()
        self.private = self.path / _STATE.parent
        self.state_file = self.path / _STATE
        self._lock = self.private / "lock"

    def check(self) -> None:
        """Refuse a folder that holds anything, unless it is the run that is being resumed."""
        refuse_builtin(self.path)
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"The output_dir {self.path} is a file.")
        if self.state_file.exists():
            if not self.recipe.resume:
                raise ValueError(f"{self.path} holds an earlier run. Add --resume, or give another --output_dir.")
        # A run that stopped before its first save left only this much, and nothing of it can be lost.
        elif any(path != self.private for path in self.path.glob("*")) or (
            any(self.private.glob("*")) and not self._lock.exists()
        ):
            raise ValueError(f"{self.path} is not empty and holds no run to resume. Give another --output_dir.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a kill left half written."""
        self.private.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock, timeout=0).acquire()
        except Timeout:
            raise ValueError(f"Another run is writing to {self.path}.") from None
        with lock:
            self.check()
            for leftover in self.private.glob(".*"):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            yield

    def write_recipe(self) -> None:
        """Record the settings as a recipe that `--config` takes."""
        fields = json.loads(json.dumps(asdict(self.recipe), default=str))
        fields |= {"output_dir": str(self.path), "resume": False, "stop_after": None}
        _write_text(self.path / _RECIPE, yaml.safe_dump(fields, sort_keys=False))

    def write_checkpoint(self, model: Any, processor: Any, summary: dict[str, Any]) -> None:
        """Write everything aside first, so that a full disk leaves an earlier checkpoint as it was."""
        recipe, staging = self.recipe, self.private / ".checkpoint"
        compact = recipe.compact
        if compact is None:
            compact = bool(model.config.base_models) and "full" not in (recipe.vision, recipe.text)
        options = {"compact": True, "compact_dtype": torch.float16 if recipe.half else torch.float32} if compact else {}
        try:
            model.save_pretrained(staging, **options)
            processor.save_pretrained(staging)
            (staging / "training_summary.json").write_text(json.dumps(summary, indent=2) + "\n")
            # The config makes the folder a checkpoint, so it comes last.
            for file in sorted(staging.iterdir(), key=lambda file: file.name == "config.json"):
                os.replace(file, self.path / file.name)
        except (OSError, SafetensorError) as error:
            raise OSError(f"Could not write the checkpoint: {error}. The run is saved: add --resume.") from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def write_log(self, log: list[dict[str, Any]]) -> None:
        """Write the log as JSON lines, and plot it."""
        _write_text(self.private / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in log))
        curves: dict[str, dict[int, float]] = {}
        for entry in log:
            for name, scores in entry.get("validation", {}).items():
                for metric in dict.fromkeys(("accuracy", *self.recipe.metrics)):
                    if scores.get(metric) is not None:
                        curves.setdefault(f"{name}: {metric}", {})[entry["step"]] = scores[metric]
        figure = Figure(figsize=(10, 4), layout="constrained")
        left, right = figure.subplots(1, 2)
        losses = {entry["step"]: entry["loss"] for entry in log if "loss" in entry}
        left.plot(list(losses), list(losses.values()))
        left.set(xlabel="step", title="Training loss")
        lines = [right.plot(list(curve), list(curve.values()), marker=".")[0] for curve in curves.values()]
        right.set(xlabel="step", title="Validation", ylim=(0, 1))
        if lines:
            for label in right.legend(lines, list(curves)).get_texts():
                label.set_parse_math(False)
        with atomic_path(self.private / "curves.png") as temporary:
            figure.savefig(temporary, format="png")


def _write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
