"""AdamW, its schedule and the moving average, for the weights that train."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from .recipe import Recipe
from .store import Tensors
from .tuning import Tuner


@dataclass
class Schedule:
    """The length of a run and its learning rates, as functions of the step."""

    recipe: Recipe
    rows: int

    def steps_in(self, epochs: float) -> int:
        """The number of steps in so many epochs."""
        return math.ceil(epochs * self.rows / self.recipe.batch_size)

    @property
    def steps(self) -> int:
        """The length of the run."""
        return self.recipe.steps or self.steps_in(self.recipe.epochs)

    def factor(self, step: int) -> float:
        """The share of the peak rates for the step that follows `step` finished ones."""
        recipe = self.recipe
        rising = (step + 1) / max(recipe.warmup * self.steps, 1)
        falling = (self.steps - step) / max(recipe.decay * self.steps, 1)
        dropped = recipe.drop_epoch is not None and step >= self.steps_in(recipe.drop_epoch)
        return min(rising, 1.0, falling) * (0.1 if dropped else 1.0)


def make_optimizer(tuner: Tuner, recipe: Recipe) -> torch.optim.AdamW:
    """AdamW with groups that name their "part"; biases and norms do not decay."""
    groups: dict[tuple[str, bool], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in tuner.trained.items():
        groups[tuner.parts[name], parameter.ndim > 1].append(parameter)
    settings = [
        {"params": parameters, "part": part, "weight_decay": recipe.weight_decay if matrix else 0.0}
        for (part, matrix), parameters in groups.items()
    ]
    return torch.optim.AdamW(settings, betas=recipe.betas, fused=True)


class Weights:
    """The tensors that training changes, and a moving average of the parameters among them."""

    def __init__(self, tuner: Tuner, decay: float) -> None:
        self.decay, self.parameters = decay, tuner.trained
        saved = tuner.model.state_dict().keys()
        self.buffers: Tensors = {name: buffer for name, buffer in tuner.model.named_buffers() if name in saved}
        self.average = {name: parameter.detach().clone() for name, parameter in self.parameters.items() if decay}

    def current(self) -> Tensors:
        """The live tensors, not copies."""
        return {name: tensor.detach() for name, tensor in {**self.parameters, **self.buffers}.items()}

    def snapshot(self) -> Tensors:
        """A copy of the weights to validate or keep: the average, if there is one."""
        return {name: tensor.to("cpu", copy=True) for name, tensor in (self.current() | self.average).items()}

    def load(self, tensors: Tensors) -> None:
        """Copy these values into the model."""
        current = self.current()
        for name, tensor in tensors.items():
            current[name].copy_(tensor)

    def update_average(self, step: int) -> None:
        """Follow the weights, closely at first so that a short run forgets its initial ones."""
        if self.average:
            update = get_ema_multi_avg_fn(min(self.decay, step / (step + 9)))
            update(list(self.average.values()), [parameter.detach() for parameter in self.parameters.values()], step)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the model use the average for a while."""
        live = {name: self.parameters[name].detach().clone() for name in self.average}
        self.load(self.average)
        try:
            yield
        finally:
            self.load(live)
