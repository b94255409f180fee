"""Publishing a checkpoint, its card and its demo on the Hugging Face Hub."""

from .publishing import Published, check_access, push

__all__ = ["Published", "check_access", "push"]
