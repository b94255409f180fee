"""The training loop. A model computes its own loss, so the loop never asks which one it holds."""

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from tqdm.auto import tqdm

from .batches import Batch, Batches, Request, load_batches
from .mixing import Mixture
from .optimisation import Schedule, Weights, make_optimizer
from .recipe import Recipe
from .state import Progress, load_state, save_state
from .store import digest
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
        self._losses: list[float] = []
        if state_file.exists():
            self._restore()
        self._saved_at, self._saved_step = time.monotonic(), self.progress.step

    @property
    def finished(self) -> bool:
        """Whether the run reached its end or ran out of patience."""
        return self.progress.step >= self.schedule.steps or self.progress.setbacks >= (self.recipe.patience or math.inf)

    def run(self, batches: Batches, validator: Validator) -> None:
        """Train until the run is finished or told to stop, and leave its state saved."""
        recipe, progress, steps = self.recipe, self.progress, self.schedule.steps
        last = steps if recipe.stop_after is None else min(steps, recipe.stop_after)
        if progress.step == 0 and validator.sets and recipe.architecture is None:
            scores = validator(self.tuner.model)
            overall(scores, recipe.metric)  # a misspelt metric fails now, and not after a tenth of the run
            self._log({"validation": scores}, f"Before training:\n{describe(scores)}")
        loaded = load_batches(batches, self._requests(progress.step, last), self.accelerator, recipe.workers)
        quiet = not self.accelerator.is_main_process
        pause = 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(desc="Training", total=steps, initial=progress.step, disable=quiet, mininterval=pause)
        with _signals_noted() as signalled, closing(loaded), bar:
            self.tuner.train_mode()
            while progress.step < last and not (self.finished or self.interrupted):
                loss, self.interrupted, overdue = self._step(loaded, signalled)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                if self._due(recipe.log_every):
                    rate = recipe.learning_rate * self.schedule.factor(progress.step - 1)
                    self._log({"loss": sum(self._losses) / len(self._losses), "learning_rate": rate})
                    self._losses.clear()
                validating = bool(validator.sets) and self._due(recipe.validate_every or math.ceil(steps / 10))
                if validating:
                    self._validate(validator)
                if validating or overdue or self._due(recipe.save_every or steps):
                    self._save()
            self._save()

    def _due(self, every: int) -> bool:
        return self.progress.step % every == 0 or self.progress.step == self.schedule.steps

    def _requests(self, first: int, last: int) -> Iterator[Request]:
        for step in range(first, last):
            for share in self.shares:
                positions = [step * self.recipe.batch_size + offset for offset in share]
                yield [self.mixture[at] for at in positions], [f"{self.recipe.seed}/{at}" for at in positions]

    def _step(self, loaded: Iterator[Batch], signalled: threading.Event) -> tuple[float, bool, bool]:
        """Take one step. Return the loss, and whether any process was signalled or is overdue for a save."""
        recipe, accelerator, step = self.recipe, self.accelerator, self.progress.step
        torch.manual_seed(digest(recipe.seed, step, accelerator.process_index) % 2**63)
        if recipe.freeze_epochs:
            self.tuner.hold_backbones(step < self.schedule.steps_in(recipe.freeze_epochs))
        for group in self.optimizer.param_groups:
            group["lr"] = recipe.rate(group["part"]) * self.schedule.factor(step)

        report = torch.zeros(3, device=accelerator.device)
        for share in self.shares:
            with nullcontext() if share is self.shares[-1] else accelerator.no_sync(self.model):
                part = self.model(**next(loaded)).loss * (len(share) / recipe.batch_size)
                accelerator.backward(part * accelerator.num_processes)  # processes average their gradients
            report[0] += part.detach()
        report[1], report[2] = signalled.is_set(), time.monotonic() - self._saved_at > _SAVE_SECONDS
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
        return loss, bool(stop), bool(overdue)

    def _validate(self, validator: Validator) -> None:
        progress = self.progress
        with self.weights.averaged():
            scores = validator(self.tuner.model)
        self.tuner.train_mode()
        score, best = overall(scores, self.recipe.metric), progress.best.get("score", -math.inf)
        progress.setbacks = 0 if score > best else progress.setbacks + 1
        if score >= best:
            progress.best = {"step": progress.step, "score": score, "validation": scores}
            progress.best_weights = self.weights.snapshot()
        self._log({"validation": scores}, f"Step {progress.step}:\n{describe(scores)}")

    def _log(self, entry: dict[str, Any], message: str = "") -> None:
        self.progress.log.append({"step": self.progress.step, **entry})
        scores = entry.get("validation", {})
        figures = entry | {f"{name}/{key}": value for name in scores for key, value in scores[name].items()}
        numbers = {key: value for key, value in figures.items() if isinstance(value, float)}
        self.accelerator.log(numbers, step=self.progress.step)
        if message and self.accelerator.is_main_process:
            tqdm.write(message)

    def _save(self) -> None:
        if self.progress.step == self._saved_step:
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


@contextmanager
def _signals_noted() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the step ends and is saved."""
    signalled = threading.Event()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: signalled.set()) for number in numbers}
    try:
        yield signalled
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
