"""The model card: what the checkpoint is, how to call it, what it learnt from, how it scored, and its limits."""

import re
from pathlib import Path
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..models.builtin import BUILTIN
from .checkpoint import is_local, public_config, read_json

# The Hub accepts only its own task names; these are the nearest.
_HUB_TASKS = {"visual-grounding": "zero-shot-object-detection", "answer-grounding": "visual-question-answering"}
_METRICS = {"accuracy": "Accuracy (IoU > 0.5)", "mean_iou": "Mean IoU", "vqa_accuracy": "VQA accuracy"}


def make_card(checkpoint: Path, task: str, repo_id: str) -> ModelCard:
    """Describe a checkpoint as it will be found under `repo_id`.

    A checkpoint with a README.md of its own keeps it, and gains a section on loading it from the Hub. Any other gets a
    card made from its config and its training summary. One that descends from a built-in checkpoint takes over that
    one's licence, training data and limits.
    """
    config = public_config(checkpoint)
    context = {"repo_id": repo_id, "task": task, "model_type": config["model_type"]}
    usage = _render("usage.md", **context)
    if (checkpoint / "README.md").is_file():
        card = ModelCard((checkpoint / "README.md").read_text(encoding="utf-8-sig"))
        card.text = f"{_without(card.text, usage.splitlines()[0]).rstrip()}\n\n{usage}"
        return card

    record = checkpoint / "training_summary.json"
    summary = read_json(record) if record.is_file() else {}
    scores = {_name(name): scores for name, scores in (summary.get("validation") or {}).items()}
    metrics = {key: title for key, title in _METRICS.items() if any(s.get(key) is not None for s in scores.values())}
    bases = list({base["name"]: base for base in (config.get("base_models") or {}).values()}.values())
    origin = config.get("origin") if config.get("origin") in BUILTIN else None
    parent = ModelCard.load(BUILTIN[origin] / "README.md") if origin else ModelCard("---\n{}\n---\n")
    results = [
        EvalResult(_HUB_TASKS[task], _slug(name), name, key, round(values[key], 4), task_name=task, metric_name=title)
        for name, values in scores.items()
        for key, title in metrics.items()
        if values.get(key) is not None
    ]
    data = ModelCardData(
        library_name="transformers",
        pipeline_tag=_HUB_TASKS[task],
        tags=["hf_grounding", task, config["model_type"]],
        base_model=[base["name"] for base in bases] or None,
        model_name=repo_id.rpartition("/")[2],
        eval_results=results or None,
        **{key: value for key, value in parent.data.to_dict().items() if key.startswith(("license", "language"))},
    )
    text = _render(
        "card.md",
        **context,
        usage=usage.strip(),
        bases=bases,
        summary=summary,
        sources=[_name(name) for name in summary.get("data") or []],
        scores=scores,
        metrics=metrics,
        origin=origin,
        origin_data=_section(parent.text, "## Training data"),
        origin_limits=_section(parent.text, "## Limits"),
    )
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{text}")


def _name(source: str) -> str:
    """A data set's name on one line, without the folders that it lay in."""
    return " ".join((re.split(r"[/\\]", source.rstrip("/\\"))[-1] if is_local(source) else source).split())


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._/-]+", "-", name).strip("-") or "validation"


def _plain(text: object) -> str:
    """Text that Markdown shows as it is, in a table too."""
    markup = r"[\\`*\[\]<>|&~$#:@]|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word means nothing
    markup += r"|^[-+]|(?<=\d)[.)](?= |$)"  # the start of a list
    return re.sub(markup, lambda match: f"&#{ord(match[0])};", " ".join(str(text).split()))


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["plain"] = _plain
    return environment.from_string(Path(__file__).with_name(template).read_text(encoding="utf-8")).render(values)


def _section_pattern(heading: str) -> str:
    return rf"(?ms)^{re.escape(heading)}[^\n]*\n(.*?)(?=^## |\Z)"


def _section(markdown: str, heading: str) -> str:
    match = re.search(_section_pattern(heading), markdown)
    return match[1].strip() if match else ""


def _without(markdown: str, heading: str) -> str:
    return re.sub(_section_pattern(heading), "", markdown)
