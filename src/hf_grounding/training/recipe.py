"""Everything that can be said about a training run."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..data import Source
from ..data.augmentation import Augmentation

Sources = str | Source | list[str | Source] | None
Tuning = Literal["frozen", "lora", "full"]

_LEAST = {
    1: "lora_rank vision_lora_rank steps batch_size accumulation views validate_every save_every patience log_every",
    0: "scenes seed learning_rate vision_learning_rate text_learning_rate weight_decay max_grad_norm freeze_epochs "
    "drop_epoch workers stop_after",
}
_FRACTIONS = "holdout photo_fraction warmup decay ema"


def as_sources(sources: Sources) -> list[Source]:
    """Any form of `train_data` or `validation_data`, as a list."""
    listed = sources if isinstance(sources, list) else [sources] if sources else []
    return [source if isinstance(source, Source) else Source(source) for source in listed]


@dataclass
class Recipe:
    """Train or fine-tune a grounding model. With no data and no model, train a small QMVG on generated scenes.

    Args:
        train_data: A file, folder or Hub dataset; a source with options, such as `{path: refcoco, split: train}`;
            or a list of these. Weights, if given, are shares of the mix.
        validation_data: Likewise. The mean of their scores chooses the best weights.
        holdout: Without validation_data, the share of the photos kept for validation, if that makes 10 or more.
        photo_fraction: Use only this share of the training photos.
        scenes: Train on this many generated scenes too, and validate on unseen ones.
        output_dir: Where the checkpoint goes. By default, the first free outputs/run-N.
        resume: Go on with the run in output_dir, with its settings, or start it if nothing is saved there.
        model: The checkpoint to start from. By default, the built-in one for the data's task.
        architecture: Start from an untrained model of this type instead: qmvg, davi or guided-segmenter.
        pretrained: Whether that untrained model gets pretrained backbones.
        model_args: Fields of the model's config.
        vision: How the image backbone trains.
        text: How the text backbone trains. By default it is frozen, unless there are answers to learn: then by LoRA.
        lora_rank: Rank of the low-rank updates.
        vision_lora_rank: Another rank for those of the image backbone.
        lora_modules: A regular expression; only linear layers whose name it matches get an update.
        epochs: Length of the run. An epoch has as many rows as the training data.
        steps: Length of the run in optimiser steps, instead of epochs.
        batch_size: Rows per optimiser step, over all processes and accumulated passes.
        accumulation: Split each step into this many passes, to save memory.
        learning_rate: AdamW's rate for the new modules.
        vision_learning_rate: Its rate for the image backbone. By default, 1e-5 in full and 1e-4 for LoRA.
        text_learning_rate: Likewise for the text backbone.
        betas: AdamW's betas.
        weight_decay: AdamW's decay, for matrices only.
        max_grad_norm: Clip gradients to this norm; 0 does not clip.
        warmup: The first share of the run, in which the rates rise from zero.
        decay: The last share of the run, in which they fall linearly to zero.
        drop_epoch: Multiply the rates by 0.1 after this many epochs.
        freeze_epochs: Keep the backbones still for this many epochs.
        ema: Validate and keep a moving average of the weights with this decay; 0 keeps none.
        augmentation: How training photos vary.
        cache: Compute the frozen backbones' features once, on disk. By default, whenever the model allows it.
        cache_dir: Where they go. By default, under HF_GROUNDING_CACHE or else the Hugging Face cache.
        views: Cached views of each training photo. The first is plain, and the others are augmented.
        precision: Mixed precision. auto takes Accelerate's setting, or else the fastest on this device.
        activation_checkpointing: Recompute activations in the backward pass, to save memory.
        workers: Processes that prepare batches. By default, 4 beside an accelerator and none on a CPU.
        seed: Decides the initial weights, the order of rows, augmentation and dropout.
        validate_every: Steps between validations. By default, a tenth of the run.
        metric: The score that chooses the best weights, such as accuracy. By default mean_iou, and vqa_accuracy too
            where there are answers.
        keep: Whether the checkpoint holds the best validated weights or the last.
        patience: Stop after this many validations without a new best.
        shuffled_baseline: At the end, also validate with the phrases or questions dealt to the wrong rows.
        save_every: Steps between saves of the training state. It is also saved on validating and every 5 minutes.
        stop_after: Save and stop at this step, as Ctrl-C does.
        log_every: Steps between entries in the log.
        trackers: Accelerate's trackers, such as tensorboard or wandb.
        compact: Save only what differs from the base models. By default, unless a backbone trains in full.
        half: Save a compact checkpoint in 16 bits.
        push_to_hub: Publish the finished checkpoint.
        hub_model_id: Under this name. By default, that of output_dir.
        hub_private: Whether a new repository is private.
    """

    train_data: Sources = None
    validation_data: Sources = None
    holdout: float = 0.1
    photo_fraction: float = 1.0
    scenes: int = 0
    output_dir: str | None = None
    resume: bool = False

    model: str | None = None
    architecture: str | None = None
    pretrained: bool = True
    model_args: dict[str, Any] = field(default_factory=dict)
    vision: Tuning = "frozen"
    text: Tuning | None = None
    lora_rank: int = 8
    vision_lora_rank: int | None = None
    lora_modules: str = ""

    epochs: float = 20
    steps: int | None = None
    batch_size: int = 16
    accumulation: int = 1
    learning_rate: float = 1e-4
    vision_learning_rate: float | None = None
    text_learning_rate: float | None = None
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.05
    max_grad_norm: float = 1.0
    warmup: float = 0.03
    decay: float = 0.7
    drop_epoch: float | None = None
    freeze_epochs: float = 0
    ema: float = 0
    augmentation: Augmentation = field(default_factory=Augmentation)

    cache: bool | None = None
    cache_dir: str | None = None
    views: int = 2
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    activation_checkpointing: bool = False
    workers: int | None = None
    seed: int = 0

    validate_every: int | None = None
    metric: str | None = None
    keep: Literal["best", "last"] = "best"
    patience: int | None = None
    shuffled_baseline: bool = False
    save_every: int | None = None
    stop_after: int | None = None
    log_every: int = 10
    trackers: list[str] = field(default_factory=list)

    compact: bool | None = None
    half: bool = False
    push_to_hub: bool = False
    hub_model_id: str | None = None
    hub_private: bool = True

    def __post_init__(self) -> None:
        for least, names in _LEAST.items():
            for name in names.split():
                if (value := getattr(self, name)) is not None and not value >= least:
                    raise ValueError(f"{name} must be at least {least}, got {value}.")
        for name in _FRACTIONS.split():
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be between 0 and 1, got {getattr(self, name)}.")
        if not self.epochs > 0:
            raise ValueError(f"epochs must be above 0, got {self.epochs}.")
        if self.ema == 1:
            raise ValueError("With an ema of 1 the average would never leave the initial weights; try 0.999.")
        if self.model and self.architecture:
            raise ValueError(
                f"Give a model to start from ({self.model}) or an untrained architecture ({self.architecture}), "
                "not both. `--architecture null` clears a recipe's."
            )
        if not self.train_data and not self.scenes:
            raise ValueError("There is nothing to train on: give --train_data.")
        if self.resume and not self.output_dir:
            raise ValueError("--resume needs the --output_dir of the run.")

    def tuning(self, backbone: str) -> Tuning:
        """How the "vision" or "text" backbone trains."""
        return self.vision if backbone == "vision" else self.text or "frozen"

    @property
    def metrics(self) -> tuple[str, ...]:
        """The scores whose mean chooses the best weights."""
        return (self.metric,) if self.metric else ("mean_iou", "vqa_accuracy")

    def rate(self, part: str) -> float:
        """The peak learning rate of "new", "vision" or "text" parameters."""
        rate = {"new": self.learning_rate, "vision": self.vision_learning_rate, "text": self.text_learning_rate}[part]
        return rate if rate is not None else 1e-4 if self.tuning(part) == "lora" else 1e-5
