"""The manual's examples run as written, and its commands and links are real."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from hf_grounding.cli import build_parser
from hf_grounding.export import export
from hf_grounding.models.builtin import BUILTIN

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *(folder / "README.md" for folder in BUILTIN.values())]
NEEDS_A_SERVER = re.compile(r"gradio_client|push_to_hub")  # tests/demo and tests/hub start one for the same calls


def blocks(language):
    for page in PAGES:
        for number, code in enumerate(re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.M | re.S)):
            yield pytest.param(code, id=f"{page.parent.name}-{page.stem}-{number}")


@pytest.mark.parametrize("code", [each for each in blocks("python") if not NEEDS_A_SERVER.search(each.values[0])])
def test_python_examples_run(code, photo, tiny_qmvg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    shutil.copy(photo, "photo.jpg")
    for name, folder in BUILTIN.items():
        assert (ROOT / name).resolve() == folder
        Path(name).symlink_to(ROOT / name)
    if "qmvg-onnx" in code:
        export(tiny_qmvg, "qmvg-onnx")
    exec(code, {})


@pytest.mark.parametrize("code", [each for each in blocks("sh|bash") if "hf-grounding " in each.values[0]])
def test_commands_have_real_options(code):
    commands = [shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("hf-grounding ")]
    assert commands and all(callable(build_parser().parse_args(words[1:]).run) for words in commands)


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r'(?:\]\(|src=")(?!http|#)([^)#"]+)', page.read_text())
    ]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
