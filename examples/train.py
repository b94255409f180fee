"""Train or fine-tune a grounding model: `accelerate launch examples/train.py [--config recipe.yaml] [--help]`."""

from hf_grounding.training import main

if __name__ == "__main__":
    raise SystemExit(main())
