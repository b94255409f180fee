"""Which weights train: frozen, LoRA or full backbones, and every new module."""

import re
from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import nn

from .recipe import Recipe


def _parameters(modules: list[nn.Module]) -> set[nn.Parameter]:
    return {parameter for module in modules for parameter in module.parameters()}


class Tuner:
    """Sets a model up for a recipe.

    Attributes:
        cached: Whether the run trains from cached features.
        trained: The parameters that train, by name.
        parts: For each of those names, "vision", "text" or "new".
    """

    def __init__(self, model: Any, recipe: Recipe) -> None:
        self.model = model
        backbones: dict[str, list[nn.Module]] = model.backbones()
        self.cached = _use_cache(model, recipe)
        self.frozen = [module for part in backbones if recipe.tuning(part) == "frozen" for module in backbones[part]]
        if self.cached:
            self.frozen += model.cached_modules()
        adapted = [module for part in backbones if recipe.tuning(part) == "lora" for module in backbones[part]]
        still = _parameters(self.frozen + adapted)
        if adapted:
            self._add_lora(adapted, recipe)
        for parameter in model.parameters():
            parameter.requires_grad_(parameter not in still)
        self.trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        owners = {parameter: part for part, modules in backbones.items() for parameter in _parameters(modules)}
        self.parts = {name: owners.get(parameter, "new") for name, parameter in self.trained.items()}

    def _add_lora(self, backbones: list[nn.Module], recipe: Recipe) -> None:
        inside = {module for backbone in backbones for module in backbone.modules()}
        inside -= {module for frozen in self.frozen for module in frozen.modules()}
        # An output layer that is tied to an embedding cannot be merged without changing the embedding too.
        tied = {module.weight for module in self.model.modules() if isinstance(module, nn.Embedding)}
        try:
            pattern = re.compile(recipe.lora_modules)
        except re.error as error:
            raise ValueError(f"lora_modules is not a regular expression: {error}.") from error
        names = [
            name
            for name, module in self.model.named_modules()
            if module in inside and isinstance(module, nn.Linear) and module.weight not in tied and pattern.search(name)
        ]
        if not names:
            raise ValueError(f"lora_modules ({recipe.lora_modules!r}) matches no linear layer that could train.")
        vision = _parameters(self.model.backbones()["vision"])
        ranks = {
            re.escape(name): recipe.vision_lora_rank
            for name in names
            if recipe.vision_lora_rank and self.model.get_submodule(name).weight in vision
        }
        config = LoraConfig(
            target_modules="|".join(map(re.escape, names)),
            r=recipe.lora_rank,
            lora_alpha=recipe.lora_rank,
            rank_pattern=ranks,
            alpha_pattern=ranks,
        )
        inject_adapter_in_model(config, self.model)

    def train_mode(self) -> None:
        """Turn dropout on, except in what is frozen."""
        self.model.train()
        for module in self.frozen:
            module.eval()

    def hold_backbones(self, hold: bool) -> None:
        """Suspend the backbones' training, or let it go on."""
        for name, parameter in self.trained.items():
            parameter.requires_grad_(not hold or self.parts[name] == "new")

    def merge_lora(self) -> None:
        """Fold the low-rank updates into the weights, leaving an ordinary model."""
        for name, layer in list(self.model.named_modules()):
            if isinstance(layer, LoraLayer):
                up, down = (factors["default"].weight.detach() for factors in (layer.lora_B, layer.lora_A))
                layer.merge()
                self.model.set_submodule(name, layer.get_base_layer())
                self.model.record_low_rank(f"{name}.weight", up.cpu(), down.cpu())  # alpha = rank: the scale is 1
        vars(self.model).pop("peft_config", None)


def _use_cache(model: Any, recipe: Recipe) -> bool:
    """A backbone that is cached in part may train the rest, but only when the recipe asks for the cache."""
    cached = _parameters(model.cached_modules())
    training = {part: _parameters(modules) for part, modules in model.backbones().items()}
    training = {part: parameters for part, parameters in training.items() if recipe.tuning(part) != "frozen"}
    if recipe.cache is None:
        return bool(cached) and not any(parameters & cached for parameters in training.values())
    for part, parameters in training.items():
        if recipe.cache and parameters and parameters <= cached:
            raise ValueError(
                f"This model's cached features depend on its {part} backbone: use `--{part} frozen` or `--cache false`."
            )
    return recipe.cache
