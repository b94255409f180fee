"""The Gradio demo, as `hf-grounding demo` and the Space run it."""

from .backend import choose_models
from .server import running, serve

__all__ = ["choose_models", "running", "serve"]
