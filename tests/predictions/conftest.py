import json

import pytest
from PIL import Image

from hf_grounding.cli import main
from hf_grounding.photos import load_photo
from hf_grounding.predictions import running


class Oracle:
    """A pipeline for questions whose right output is known: a square mask, as wide as the question is long."""

    task, text_field = "answer-grounding", "question"

    def __init__(self):
        self.processor, self.weights = self, 0
        self.seen, self.stop_at = [], None

    def digest(self):
        return self.weights

    def stream(self, pairs, **options):
        for photo, text in pairs:
            if len(self.seen) == self.stop_at:
                raise KeyboardInterrupt
            self.seen.append(text)
            try:
                mask, box = Image.new("L", load_photo(photo).size), [0, 0, len(text), len(text)]
            except (OSError, ValueError) as error:
                yield {"error": str(error)}
            else:
                mask.paste(255, box)
                yield {"box": box, "score": 0.5, "answer": text, "mask": mask}


@pytest.fixture
def oracle(monkeypatch):
    pipe = Oracle()
    monkeypatch.setattr(running, "load_pipeline", lambda *args, **kwargs: pipe)
    return pipe


@pytest.fixture
def jsonl(tmp_path, monkeypatch):
    """Work in a folder that has a 40 x 30 photo, a.png. `jsonl(name, rows)` writes a file; `jsonl(name)` reads it."""
    monkeypatch.chdir(tmp_path)
    Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 30).save("a.png")

    def jsonl(name, rows=None):
        if rows is None:
            return [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    return jsonl


@pytest.fixture
def cli(capsys):
    """Run a command, require its exit status, and return what it printed."""

    def cli(command, *more, status=0):
        found = main([*command.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return cli
