import html
import re

import pytest
from PIL import Image

from hf_grounding.demo.reports import findings
from hf_grounding.pipelines import ABSENT_BELOW, load_pipeline


def spoken(prediction, size=(900, 300)):
    return html.unescape(re.sub(r"<[^>]+>", "", findings(["the dog"], [prediction], size)))


@pytest.mark.parametrize(
    ("box", "place"),
    [
        ([0, 0, 90, 30], "at the top left"),
        ([400, 0, 500, 30], "at the top"),
        ([800, 100, 900, 200], "at the right"),
        ([900, 300, 900, 300], "at the bottom right"),
        ([200, 50, 700, 250], "in the middle"),
        ([10, 10, 890, 290], "across most of the photo"),
    ],
)
def test_a_box_is_put_into_words(box, place):
    assert spoken({"box": box, "score": 0.9}) == f"the dog {place} (score 90%)"


def test_a_low_score_reads_as_absent():
    assert "probably not in this photo" in spoken({"box": [0, 0, 9, 9], "score": ABSENT_BELOW - 0.01})


def test_an_answer_says_where_its_evidence_is():
    prediction = {"answer": "blue", "score": 0.1, "box": [800, 100, 900, 200], "mask": Image.new("L", (900, 300))}
    assert spoken(prediction) == "blue 10% confident. The evidence is at the right."


def test_a_segmenter_has_no_answer_to_give(tiny_segmenter, photo):
    assert spoken(load_pipeline(tiny_segmenter).predict(photo, ["What?"])[0], Image.open(photo).size).startswith(
        "No answer"
    )
