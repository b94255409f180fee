import inspect
import json
import random

import evaluate
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

from hf_grounding.data import records_from
from hf_grounding.data.labels import fill_box
from hf_grounding.metrics import box_iou, mask_iou, score, vqa_accuracy
from hf_grounding.metrics.intervals import interval
from hf_grounding.metrics.modules import BoxAccuracy, MaskIoU, VQAAccuracy
from hf_grounding.metrics.report import report

BOX, HALF, SIZE = [0, 0, 10, 10], [0, 0, 10, 5], (20, 10)
PHRASE = {"image": "a.jpg", "text": "dog", "box": BOX}
QUESTION = {"image": "a.jpg", "question": "What?", "width": 20, "height": 10}
SQUARE = [0, 0, 10, 0, 10, 10, 0, 10]


def test_iou_agrees_with_torchvision_and_with_counting_pixels():
    rng = random.Random(0)
    for _ in range(300):
        spans = [sorted(rng.sample(range(31), 2)) for _ in range(4)]
        a, b = ([x[0], y[0], x[1], y[1]] for x, y in (spans[:2], spans[2:]))
        expected = torchvision.ops.box_iou(torch.tensor([a]), torch.tensor([b])).item()
        assert box_iou(a, b) == pytest.approx(expected) == mask_iou(fill_box(a, (30, 30)), fill_box(b, (30, 30)))


@pytest.mark.parametrize("box", [None, [10, 10, 0, 0], [5, 5, 5, 5], [float("nan")] * 4, [0, 0, float("inf"), 10]])
def test_a_box_that_is_none_scores_nothing(box):
    assert box_iou(box, BOX) == 0


def test_exactly_half_is_a_miss_and_a_failed_row_counts_as_wrong():
    predictions = [{"box": BOX, "score": 0.01}, {"box": HALF}, {"box": None}, {"box": BOX, "error": "cut"}]
    result = score(records_from([PHRASE] * 4), predictions)
    assert (result["count"], result["accuracy"], result["mean_iou"], result["errors"]) == (4, 0.25, 0.375, 1)
    assert result["accuracy_at"] == {"0.25": 0.5, "0.5": 0.25, "0.75": 0.25, "0.9": 0.25}
    assert "1 had an error and count as wrong" in report(result)
    with pytest.raises(ValueError, match="shorter"):
        score(records_from([PHRASE] * 5), predictions)


def test_absent_rows_never_raise_accuracy():
    records = records_from([PHRASE] * 2 + [PHRASE | {"box": None}] * 4)
    predictions = [{"box": BOX, "score": 0.9}, {"box": HALF, "score": 0.1}]
    predictions += [{"box": None}, {"box": BOX, "score": 0.1}, {"box": BOX}, {"error": "cut"}]
    result = score(records, predictions)
    assert (result["rows"], result["count"], result["accuracy"], result["mean_iou"]) == (6, 2, 0.5, 0.75)
    assert (result["absent_rejected"], result["present_kept"], result["score_auroc"]) == (0.5, 0.5, 3.5 / 8)
    only_absent = score(records.select([2]), [{"box": None}])
    assert (only_absent["count"], only_absent["mean_iou"], "accuracy" in only_absent) == (0, None, False)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_the_label_decides_between_mask_and_box_iou():
    corner = Image.fromarray(np.tril(fill_box(BOX, SIZE)))  # 55 pixels, whose box is BOX
    rows = [QUESTION | {"polygons": SQUARE, "answers": ["dog"]}] * 3 + [QUESTION | {"box": BOX}]
    predictions = [{"mask": corner, "box": BOX, "answer": "A dog."}, {"box": HALF}, {"answer": "cat"}, {"mask": corner}]
    result = score(records_from(rows), predictions)
    figures = [result[name] for name in ("mask_iou", "box_iou", "mean_iou", "vqa_accuracy")]
    assert figures == pytest.approx([1.05 / 3, 1, 2.05 / 4, 1 / 3])
    assert result["counts"] == {"mean_iou": 4, "mask_iou": 3, "vqa_accuracy": 3, "accuracy": 1, "box_iou": 1}


def test_masks_are_scored_at_full_size_or_not_at_all():
    empty = Image.new("L", SIZE)
    records = records_from([QUESTION | {"mask": empty}] * 2)
    assert score(records, [{"mask": empty}, {"error": "cut"}])["mean_iou"] == 0.5
    with pytest.raises(ValueError, match="row 2: the mask is 10 x 20"):
        score(records, [{"mask": empty}, {"mask": Image.new("L", SIZE[::-1])}])


@pytest.mark.parametrize(
    ("predicted", "answers", "expected"),
    [
        *[("yes", ["yes"] * votes + ["no"] * (10 - votes), value) for votes, value in enumerate([0, 0.3, 0.6, 0.9, 1])],
        ("The two dogs!", ["2 dogs"], 1),
        ("dont know", ["heater", "Don't know"], 1),
        ("1000", ["1,000"], 1),
        ("15", ["1.5"], 0),
        ("", ["A"], 0),
        ("?", ["+"], 0),
    ],
)
def test_vqa_accuracy(predicted, answers, expected):
    assert vqa_accuracy(predicted, answers) == pytest.approx(expected)


def test_intervals_resample_photos_not_rows():
    values = [0, 1] * 50
    assert interval(values) == pytest.approx([0.402, 0.598], abs=0.015)  # 1.96 standard errors
    assert interval(values * 20, [str(photo) for photo in range(100)] * 20) == interval(values)
    assert interval(values, ["one"] * 100) is None
    assert interval([1] * 30) == pytest.approx([0.9, 1])


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize(
    ("module", "predictions", "references", "options", "expected"),
    [
        (BoxAccuracy, torch.tensor([BOX, HALF]), [BOX, BOX], {}, {"accuracy": 0.5, "mean_iou": 0.75}),
        (BoxAccuracy, [HALF, []], [BOX, BOX], {"threshold": 0.4}, {"accuracy": 0.5, "mean_iou": 0.25}),
        (MaskIoU, [fill_box(HALF, SIZE)] * 2, [Image.fromarray(fill_box(BOX, SIZE))] * 2, {}, {"mean_iou": 0.5}),
        (VQAAccuracy, ["two", "red"], [["2"], ["blue", "green"]], {}, {"vqa_accuracy": 0.5}),
    ],
)
def test_evaluate_modules(module, predictions, references, options, expected, by_path, tmp_path):
    settings = {"keep_in_memory": True, "cache_dir": str(tmp_path)}
    metric = evaluate.load(inspect.getfile(module), **settings) if by_path else module(**settings)
    metric.add(prediction=predictions[0], reference=references[0])
    result = metric.compute(predictions=predictions[1:], references=references[1:], **options)
    assert result == {"count": 2, **expected, "intervals": dict.fromkeys(expected)}
