import random
import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from transformers import AutoConfig

from hf_grounding.hub import push
from hf_grounding.hub.card import make_card
from hf_grounding.models.builtin import BUILTIN

SHIPPED = [name for name, folder in BUILTIN.items() if folder.is_dir()]


def card_of(run):
    return ModelCard(make_card(run, "visual-grounding", "tester/birds").content)


def test_the_card_reports_the_run(run, edit):
    edit(run / "config.json", base_models={"text": {"name": "google-bert/bert-base-uncased", "revision": "86b5e09"}})
    card = card_of(run)
    results = {(result.dataset_name, result.metric_type): result.metric_value for result in card.data.eval_results}
    assert results == {("birds_val.jsonl", "accuracy"): 0.625, ("birds_val.jsonl", "mean_iou"): 0.5123}
    assert card.data.base_model == ["google-bert/bert-base-uncased"]
    assert card.data.license is None  # the author's to choose
    for fact in (
        "| birds_val.jsonl | 80 | 0.625 | 0.512 |",
        "300 steps on 1200 rows",
        "- birds_train.jsonl",
        "86b5e09",
    ):
        assert fact in card.text
    assert 'pipeline("visual-grounding", model="tester/birds")' in card.text
    assert not re.search(r"pip install ['\"]?hf.grounding", card.text)


def test_a_checkpoint_without_a_record_claims_no_results(tiny_qmvg):
    card = card_of(tiny_qmvg)
    assert not card.data.eval_results
    assert "None were recorded" in card.text


def test_names_stay_text(run, edit):
    rng = random.Random(0)
    pieces = [
        "<script>",
        "](x)",
        "![",
        "|",
        "`",
        "**",
        "_",
        "{{ 7*7 }}",
        "\n---\n",
        "# ",
        "é",
        ": ",
        "&amp;",
        "a",
        "- ",
        "1. ",
    ]
    render = MarkdownIt("commonmark").enable("table").render

    def tags(name):
        edit(run / "training_summary.json", data=[name], validation={name: {"count": 1, "mean_iou": 0.5}})
        card = card_of(run)
        assert card.data.eval_results[0].dataset_name == " ".join(name.split())
        return re.findall(r"<[^>]+>", render(card.text))

    plain = tags("birds")
    for _ in range(40):
        assert tags("".join(rng.choices(pieces, k=5))) == plain


@pytest.mark.parametrize("name", SHIPPED)
def test_a_builtin_keeps_its_own_card(name, tmp_path):
    own = ModelCard.load(BUILTIN[name] / "README.md")
    push(name, "tester/copy", dry_run=tmp_path / "first")
    card = ModelCard.load(tmp_path / "first" / "model" / "README.md")
    assert own.text.strip() in card.text
    assert card.data.to_dict() == own.data.to_dict()
    assert 'model="tester/copy"' in card.text

    push(tmp_path / "first" / "model", "tester/moved", dry_run=tmp_path / "second")
    assert "tester/copy" not in (tmp_path / "second" / "model" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_descendant_of_a_builtin_inherits_its_terms(run, edit, name):
    assert "Flickr30k" not in card_of(run).text
    parent = AutoConfig.from_pretrained(BUILTIN[name])
    edit(run / "config.json", origin=parent.origin)
    card = card_of(run)
    own = ModelCard.load(BUILTIN[name] / "README.md").text
    assert own.split("## Training data")[1].split("\n## ")[0].strip() in card.text
    if name == "qmvg-swin-s":
        assert "non-commercial" in card.text
    assert card.text.count(f"### Inherited from {name}") == 2  # its data, and its limits
    assert card.data.license == ModelCard.load(BUILTIN[name] / "README.md").data.license
    assert [result.dataset_name for result in card.data.eval_results] == ["birds_val.jsonl"] * 2
