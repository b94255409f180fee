"""The hf_grounding demo as a Hugging Face Space."""

import os

options = {}
if os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
    import spaces  # ZeroGPU provides it, and wants it imported before anything uses torch

    options = {"gpu": spaces.GPU(duration=20), "device": "cuda", "dtype": "bfloat16"}  # type: ignore[attr-defined]

from hf_grounding.demo import serve  # noqa: E402

MODELS = {"visual-grounding": "qmvg-swin-s", "answer-grounding": "davi-base"}

if __name__ == "__main__":
    serve(MODELS, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"), **options)
