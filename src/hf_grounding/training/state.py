"""The training state: one file, replaced atomically, from which a run goes on exactly as if it had not stopped.

Row order, augmentation, dropout and learning rates are functions of the seed and the step, so none is stored.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..data import iterate
from ..digests import FileDigests, digest, digest_tensors
from .corpus import Corpus
from .recipe import Recipe
from .store import Tensors, read_tensors, write_tensors
from .tuning import Tuner

FORMAT_VERSION = 1

# The fields of a recipe that make a run what it is. Data and model are compared by content, so folders may move.
_FIXED = (
    "architecture model_args vision text lora_rank vision_lora_rank lora_modules epochs steps batch_size betas "
    "weight_decay max_grad_norm warmup decay drop_epoch freeze_epochs ema augmentation views seed metric"
)


@dataclass
class Progress:
    """How far a run has come.

    Attributes:
        step: Finished optimiser steps.
        log: Entries with a "step", and a "loss" or "validation" scores.
        best: The "step", "score" and "validation" scores of the best weights so far.
        best_weights: Those weights.
        setbacks: Validations since then.
    """

    step: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)
    setbacks: int = 0

    def latest_scores(self) -> dict[str, Any]:
        """The validation scores of this very step, if it has any."""
        return self.log[-1].get("validation", {}) if self.log and self.log[-1]["step"] == self.step else {}


def identify_run(recipe: Recipe, corpus: Corpus, tuner: Tuner) -> dict[str, Any]:
    """What must be the same for a saved state to belong to this run."""
    fields = asdict(recipe)
    columns = ("text", "question", "box", "answers")
    data = {
        name: f"{digest([(part.weight, part.records.select_columns(columns)[:]) for part in parts]):x}"
        for name, parts in (("the training data", corpus.train), ("the validation data", corpus.validation))
    }
    content = FileDigests()
    pictures = [
        digest(content(row["image"]), row["mask"] and content(row["mask"]), row["polygons"], row["absent"])
        for part in corpus.train + corpus.validation
        for row in iterate(part.records)
    ]
    data["the photos, masks or polygons"] = f"{digest(pictures):x}"
    frozen = [tensor for name, tensor in tuner.model.named_parameters() if name not in tuner.trained]
    model = {"the frozen weights": f"{digest_tensors(frozen):x}", "cache": tuner.cached}
    return {name: fields[name] for name in _FIXED.split()} | data | model


def save_state(path: Path, identity: dict[str, Any], progress: Progress, **parts: Any) -> None:
    """Write the progress, and the weights, average, optimizer and scaler given as `parts`."""
    write_tensors({"format_version": FORMAT_VERSION, "identity": identity, "progress": vars(progress), **parts}, path)


def load_state(path: Path, identity: dict[str, Any]) -> tuple[Progress, dict[str, Any]]:
    """Read what `save_state` wrote, refusing the state of another run."""
    state = read_tensors(path)
    if not isinstance(state, dict) or "format_version" not in state:
        raise ValueError(f"{path} is not a training state.")
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {state['format_version']}, and this version reads up to {FORMAT_VERSION}: "
            "upgrade hf_grounding."
        )
    changes = [
        name if name.startswith("the ") else f"{name} (was {saved}, now {identity[name]})"
        for name, saved in state["identity"].items()
        if saved != identity[name]
    ]
    if changes:
        raise ValueError(
            f"Cannot resume from {path}, because this changed: {'; '.join(changes)}. "
            "Undo that, or start a new run from its checkpoint with --model."
        )
    return Progress(**state["progress"]), state
