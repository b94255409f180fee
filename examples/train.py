"""Train or fine-tune a grounding model: `accelerate launch examples/train.py [--config recipe.yaml] [--help]`."""

try:
    from hf_grounding.training import main
except ModuleNotFoundError as error:
    raise SystemExit(f'error: training needs {error.name}. In your clone: pip install -e ".[train]"') from None

if __name__ == "__main__":
    raise SystemExit(main())
