"""One Accelerate loop for every model: `train(Recipe(...))`, or `main()` with flags and YAML."""

from .command import main, parse_recipe
from .recipe import Recipe
from .run import train

__all__ = ["Recipe", "main", "parse_recipe", "train"]
