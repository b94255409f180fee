"""A whole run: check, load, cache, train, write, publish."""

import os
import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedDataParallelKwargs
from datasets import Dataset

from ..distributed import disconnect_at_exit
from ..hardware import fastest_dtype
from .batches import Batches, CachedBatches, PhotoBatches
from .cache import FeatureCache
from .corpus import Corpus
from .folder import RunFolder
from .labels import fit_to_labels, learns_answers
from .loop import Loop
from .mixing import Mixture
from .recipe import Recipe
from .rehearsal import rehearse
from .starting import starting_model
from .state import identify_run
from .tuning import Tuner
from .validation import Validator, check_metrics, describe, with_shuffled_text


@dataclass
class Result:
    """How a run ended.

    Attributes:
        folder: The checkpoint.
        summary: The content of its `training_summary.json`.
        finished: False if `--resume` would go further.
        interrupted: Whether a signal stopped it.
    """

    folder: Path
    summary: dict[str, Any]
    finished: bool
    interrupted: bool


def train(recipe: Recipe) -> Result:
    """Train as the recipe says, on every process that Accelerate started, and leave a checkpoint in its folder."""
    folder = RunFolder(recipe)
    folder.check()
    repo_id = recipe.hub_model_id or folder.path.resolve().name
    if recipe.push_to_hub:
        from .. import hub

        hub.check_access(repo_id)
    accelerator = _accelerator(recipe, folder)
    accelerator.wait_for_everyone()  # all have seen the folder before the first one writes to it
    run = _Run(recipe, accelerator)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(folder.claimed())
        result = run.train(folder)
    accelerator.end_training()
    if recipe.push_to_hub and result.finished and accelerator.is_main_process:
        print(hub.push(folder.path, repo_id, private=recipe.hub_private))
    return result


class _Run:
    """The data and the model of a run."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.corpus = Corpus.load(recipe)
        self.model, self.processor = starting_model(recipe, self.corpus)
        notes = self.corpus.prepare(recipe, self.processor.text_field)
        recipe, more_notes = fit_to_labels(recipe, self.corpus.records, self.processor)
        self.recipe = recipe
        for note in notes + more_notes:
            accelerator.print(note)
        check_metrics([part.records for part in self.corpus.validation], recipe.metrics, learns_answers(self.processor))
        if recipe.compact and not self.model.config.base_models:
            raise ValueError("A compact checkpoint needs pretrained base models, and this model has none.")
        self.tuner = Tuner(self.model, recipe)
        if recipe.activation_checkpointing:
            self.model.activation_checkpointing_enable()
        self.model.to(accelerator.device)
        self.cache: FeatureCache | None = None

    def train(self, folder: RunFolder) -> Result:
        recipe, accelerator, corpus = self.recipe, self.accelerator, self.corpus
        sizes = [len(part.records) for part in corpus.train]
        mixture = Mixture(sizes, [part.weight or len(part.records) for part in corpus.train], recipe.seed)
        identity = identify_run(recipe, corpus, self.tuner)
        if self.tuner.cached:
            self.cache = FeatureCache(self.model, self.processor, recipe, accelerator)
            accelerator.print(f"Features are cached in {self.cache.folder.parent}")
        loop = Loop(recipe, accelerator, self.tuner, mixture, folder.state_file, identity)
        if accelerator.is_main_process:
            folder.write_recipe()
        accelerator.print(
            f"Training {sum(map(torch.numel, self.tuner.trained.values())):,} parameters on {sum(sizes):,} rows, "
            f"steps {loop.progress.step} to {loop.schedule.steps}; processes: {accelerator.num_processes}, "
            f"device: {accelerator.device.type}, threads: {torch.get_num_threads()}, "
            f"mixed precision: {accelerator.mixed_precision}."
        )
        batches = self._batches(corpus.records, recipe.views, "the training photos")
        validator = self._validator({part.name: part.records for part in corpus.validation})
        accelerator.init_trackers("hf_grounding")
        loop.run(batches, validator)

        summary: dict[str, Any] = self._keep_weights(loop) | {
            "data": [part.name for part in corpus.train],
            "rows": sum(sizes),
        }
        if loop.finished and recipe.shuffled_baseline:
            field = self.processor.text_field
            shuffled = {f"{p.name}, shuffled {field}": with_shuffled_text(p.records, field) for p in corpus.validation}
            summary["baseline"] = self._validator(shuffled)(self.model)
        if accelerator.is_main_process and loop.progress.step:
            self.tuner.merge_lora()
            model = accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
            folder.write_checkpoint(model, self.processor, summary)
            folder.write_log(loop.progress.log)
            if summary["steps"] == 0:
                print("Training did not improve on the starting weights. For the trained ones: --resume --keep last")
            print(f"Saved the weights of step {summary['steps']} in {folder.path}")
            if scores := summary["validation"] | summary.get("baseline", {}):
                print(describe(scores))
        if not loop.finished:
            quoted = shlex.quote(str(folder.path))
            accelerator.print(f"Stopped at step {loop.progress.step}. Go on with --resume --output_dir {quoted}")
        return Result(folder.path, summary, loop.finished, loop.interrupted and not loop.finished)

    def _batches(self, records: Dataset, views: int, name: str) -> Batches:
        if self.cache:
            return CachedBatches(self.cache, self.cache.add(records, views, name))
        rehearse(records, self.processor, quiet=not self.accelerator.is_main_process)
        return PhotoBatches(records, self.processor, self.recipe.augmentation.for_field(self.processor.text_field))

    def _validator(self, sets: dict[str, Dataset]) -> Validator:
        batches = {name: (records, self._batches(records, 1, name)) for name, records in sets.items()}
        return Validator(batches, self.processor, self.recipe, self.accelerator)

    def _keep_weights(self, loop: Loop) -> dict[str, Any]:
        """Put the best or the last weights into the model, and return their step and scores."""
        progress = loop.progress
        if self.recipe.keep == "best" and progress.best:
            loop.weights.load(progress.best_weights)
            return {"steps": progress.best["step"], "validation": progress.best["validation"]}
        loop.weights.load(loop.weights.average)
        return {"steps": progress.step, "validation": progress.latest_scores()}


def _accelerator(recipe: Recipe, folder: RunFolder) -> Accelerator:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        disconnect_at_exit()
    precision = recipe.precision.replace("fp32", "no")
    if precision == "auto":
        precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
        if precision == "no":
            fastest = fastest_dtype(PartialState().device)
            precision = {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(fastest, "no")
    AcceleratorState._reset_state()  # it is process-wide, and would refuse a second run with another precision
    accelerator = Accelerator(
        mixed_precision=precision,
        log_with=list(recipe.trackers) or None,
        project_dir=folder.private,
        # A batch may leave parameters unused: a frozen start, or rows that have no answer.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    if missing := set(map(str, recipe.trackers)) - {"all", *map(str, accelerator.log_with)}:
        raise ValueError(f"These trackers are not installed: {', '.join(sorted(missing))}.")
    return accelerator
