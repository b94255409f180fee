"""The training loop. A model computes its own loss, so the loop never asks which one it holds."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from tqdm.auto import tqdm

from ..digests import digest
from .batches import Batch, Batches, Request, load_batches
from .interruption import Abandoned, Interruption
from .mixing import Mixture
from .optimisation import Schedule, Weights, make_optimizer
from .recipe import Recipe
from .state import Progress, load_state, save_state
from .tuning import Tuner
from .validation import Validator, describe, overall

_SAVE_SECONDS = 300


class Loop:
    """Steps, validates and saves, from wherever the state file left off."""

    def __init__(
        self,
        recipe: Recipe,
        accelerator: Accelerator,
        tuner: Tuner,
        mixture: Mixture,
        state_file: Path,
        identity: dict[str, Any],
    ) -> None:
        self.recipe, self.accelerator, self.tuner, self.mixture = recipe, accelerator, tuner, mixture
        self.state_file, self.identity = state_file, identity
        self.schedule = Schedule(recipe, mixture.epoch_size)
        passes = accelerator.num_processes * recipe.accumulation
        if recipe.batch_size < passes:
            raise ValueError(f"batch_size ({recipe.batch_size}) must be at least processes x accumulation ({passes}).")
        edges = [recipe.batch_size * index // passes for index in range(passes + 1)]
        self.shares = [range(*pair) for pair in pairwise(edges)][accelerator.process_index :: accelerator.num_processes]
        self.model, self.optimizer = accelerator.prepare(tuner.model, make_optimizer(tuner, recipe))
        self.weights = Weights(tuner, recipe.ema)
        self.progress = Progress()
        self.interrupted = False
        self._interruption = Interruption(alone=accelerator.num_processes == 1)
        for parameter in tuner.trained.values() if accelerator.device.type == "cpu" else ():
            parameter.register_post_accumulate_grad_hook(lambda _: None)  # lets Python see a signal in a long backward
        self._losses: list[float] = []
        if state_file.exists():
            self._restore()
        self._saved_at, self._saved_step = time.monotonic(), self.progress.step

    @property
    def finished(self) -> bool:
        """Whether the run reached its end or ran out of patience."""
        ended = self.progress.step >= self.schedule.steps and not self.interrupted
        return ended or self.progress.setbacks >= (self.recipe.patience or math.inf)

    def run(self, batches: Batches, validator: Validator) -> None:
        """Train until the run is finished or told to stop, and leave its state saved."""
        recipe, progress, steps = self.recipe, self.progress, self.schedule.steps
        last = steps if recipe.stop_after is None else min(steps, recipe.stop_after)
        loaded = load_batches(batches, self._requests(progress.step, last), self.accelerator, recipe.workers)
        quiet = not self.accelerator.is_main_process
        pause = 0.2 if sys.stderr.isatty() else 2
        bar = tqdm(desc="Training", total=steps, initial=progress.step, disable=quiet, mininterval=pause)
        with self._interruption, closing(loaded), bar:
            try:
                self.tuner.train_mode()
                self._validate_if_due(validator)
                while progress.step < last and not (self.finished or self.interrupted):
                    loss, self.interrupted, overdue = self._step(loaded)
                    bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                    bar.update()
                    if not self.interrupted:
                        self._validate_if_due(validator)
                    if overdue or self._due(recipe.save_every or steps):
                        self._save()
            except Abandoned:
                self.interrupted = True
            self._save()

    def _due(self, every: int) -> bool:
        return self.progress.step % every == 0 or self.progress.step == self.schedule.steps

    def _requests(self, first: int, last: int) -> Iterator[Request]:
        for step in range(first, last):
            for share in self.shares:
                positions = [step * self.recipe.batch_size + offset for offset in share]
                yield [self.mixture[at] for at in positions], [f"{self.recipe.seed}/{at}" for at in positions]

    def _step(self, loaded: Iterator[Batch]) -> tuple[float, bool, bool]:
        """Take one step. Return the loss, and whether any process was signalled or is overdue for a save."""
        recipe, accelerator, step = self.recipe, self.accelerator, self.progress.step
        torch.manual_seed(digest(recipe.seed, step, accelerator.process_index) % 2**63)
        if recipe.freeze_epochs:
            self.tuner.hold_backbones(step < self.schedule.steps_in(recipe.freeze_epochs))
        for group in self.optimizer.param_groups:
            group["lr"] = recipe.rate(group["part"]) * self.schedule.factor(step)

        report = torch.zeros(3, device=accelerator.device)
        report[0] = self._gradients(loaded)
        report[1], report[2] = self._interruption.signalled, time.monotonic() - self._saved_at > _SAVE_SECONDS
        loss, stop, overdue = accelerator.reduce(report, "sum").tolist()

        norm = accelerator.clip_grad_norm_(self.tuner.trained.values(), recipe.max_grad_norm or math.inf)
        # Under fp16 the scaler expects some gradients to overflow, and skips those steps.
        if not math.isfinite(loss) or not (accelerator.scaler or math.isfinite(norm)):
            kept = f"The state of step {self._saved_step} is intact" if self._saved_step else "Nothing was saved"
            raise FloatingPointError(
                f"The {'gradient' if math.isfinite(loss) else 'loss'} is not finite at step {step + 1}. {kept}. "
                "Try again with lower learning rates or `--precision fp32`; --resume allows both."
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.progress.step += 1
        self.weights.update_average(self.progress.step)
        self._losses.append(loss)
        if self._due(recipe.log_every):
            mean = sum(self._losses) / len(self._losses)
            self._log({"loss": mean, "learning_rate": recipe.learning_rate * self.schedule.factor(step)})
            self._losses.clear()
        return loss, bool(stop), bool(overdue)

    def _gradients(self, loaded: Iterator[Batch]) -> torch.Tensor:
        """Run this process's passes of a step, and return its part of the loss."""
        parts, buffers = [], {name: buffer.clone() for name, buffer in self.weights.buffers.items()}
        try:
            with self._interruption.abandonable():
                for share in self.shares:
                    with nullcontext() if share is self.shares[-1] else self.accelerator.no_sync(self.model):
                        part = self.model(**next(loaded)).loss * (len(share) / self.recipe.batch_size)
                        self.accelerator.backward(part * self.accelerator.num_processes)  # they average gradients
                    parts.append(part.detach())
        except Abandoned:
            self.weights.load(buffers)  # a forward pass moves running statistics
            raise
        return torch.stack(parts).sum()

    def _validate_if_due(self, validator: Validator) -> None:
        """Validate once at each due step, and at step 0 for a trained model, whose own weights may be the best."""
        progress, recipe = self.progress, self.recipe
        due = self._due(recipe.validate_every or math.ceil(self.schedule.steps / 10))
        if not (due and validator.sets and (progress.step or not recipe.architecture)) or progress.latest_scores():
            return
        with self.weights.averaged(), self._interruption.abandonable():
            scores = validator(self.tuner.model)
        self.tuner.train_mode()
        score, best = overall(scores, recipe.metrics), progress.best.get("score", -math.inf)
        self._log({"validation": scores}, f"Step {progress.step}:\n{describe(scores)}")
        progress.setbacks = 0 if score > best else progress.setbacks + 1
        if score >= best:
            progress.best = {"step": progress.step, "score": score, "validation": scores}
            progress.best_weights = self.weights.snapshot()
        self._save(again=progress.step > 0)

    def _log(self, entry: dict[str, Any], message: str = "") -> None:
        self.progress.log.append({"step": self.progress.step, **entry})
        scores = entry.get("validation", {})
        figures = entry | {f"{name}/{key}": value for name in scores for key, value in scores[name].items()}
        numbers = {key: value for key, value in figures.items() if isinstance(value, float)}
        self.accelerator.log(numbers, step=self.progress.step)
        if message and self.accelerator.is_main_process:
            tqdm.write(message)

    def _save(self, again: bool = False) -> None:
        if self.progress.step == self._saved_step and not again:
            return
        if self.accelerator.is_main_process:
            scaler = self.accelerator.scaler
            save_state(
                self.state_file,
                self.identity,
                self.progress,
                weights=self.weights.current(),
                average=self.weights.average,
                optimizer=self.optimizer.state_dict(),
                scaler=scaler.state_dict() if scaler else None,
                losses=self._losses,
            )
        self._saved_at, self._saved_step = time.monotonic(), self.progress.step

    def _restore(self) -> None:
        self.progress, state = load_state(self.state_file, self.identity)
        shapes = [
            {name: t.shape for name, t in tensors.items()} for tensors in (state["weights"], self.weights.current())
        ]
        if shapes[0] != shapes[1]:
            raise ValueError(f"{self.state_file} holds the weights of another model.")
        self.weights.load(state["weights"])
        for name, tensor in self.weights.average.items():
            tensor.copy_(state["average"][name])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        self._losses = state["losses"]
