from pathlib import Path

from setuptools import find_packages, setup

TRAIN = ["peft>=0.22", "jsonargparse[signatures]>=5", "matplotlib>=3.9", "psutil>=6"]
DEMO = ["gradio>=6.34,<7"]
TEST = [
    "onnxruntime>=1.24",
    "pytest>=8",
    "hypothesis>=6",
    "playwright>=1.50",
    "ruff>=0.17,<0.18",
    "mypy>=2.5,<2.6",
]

setup(
    name="hf-grounding",
    version="0.1.0",
    description="Where in this photo? Visual grounding (QMVG) and answer grounding (DaVI) for transformers.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={
        "hf_grounding": [
            "py.typed",
            "checkpoints/*/*",
            "samples/*",
            "hub/*.md",
            "hub/space_files/*",
            "demo/*.css",
            "demo/*.js",
        ]
    },
    install_requires=[
        "torch>=2.13",
        "torchvision>=0.28",
        "transformers>=5.27,<6",
        "timm>=1.0.32",
        "huggingface-hub>=2.9",
        "safetensors>=0.8",
        "numpy>=2",
        "scipy>=1.13",
        "pillow>=11",
        "pillow-heif>=1",
        "tqdm>=4.66",
        "filelock>=3",
        "xxhash>=3",
        # For compiling and `export`.
        "onnx>=1.20",
        "onnxscript>=0.7",
        "openvino>=2026.5",
        # For `predict` and `evaluate`; `import hf_grounding` loads none of these itself.
        "accelerate>=1.16",
        "datasets>=5.2",
        "evaluate>=0.4.6",
        "pycocotools>=2.0.8",
    ],
    extras_require={"train": TRAIN, "demo": DEMO, "test": TRAIN + DEMO + TEST},
    entry_points={"console_scripts": ["hf-grounding = hf_grounding.cli:main"]},
)
