import itertools
import random

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import pipeline

from hf_grounding import SAMPLES, load_model, load_photo, load_pipeline, load_processor
from hf_grounding.hardware import fastest_dtype
from hf_grounding.models.processing import TextCutWarning
from hf_grounding.photos import load_reduced

CAT = SAMPLES / "cat.jpg"


@pytest.fixture(scope="module")
def find(tiny_qmvg):
    return pipeline("visual-grounding", model=str(tiny_qmvg), dtype="float32")


@pytest.fixture(scope="module")
def ask(tiny_davi):
    return pipeline("answer-grounding", model=str(tiny_davi), dtype="float32")


def scores(results):
    return pytest.approx([result["score"] for result in results], abs=1e-5)


def test_results_have_the_documented_shape(find, ask, photo):
    found, answered = find(photo, text="the cup"), ask(photo, question="what is red ?")
    assert list(found) == ["box", "score"] and list(found["box"]) == ["xmin", "ymin", "xmax", "ymax"]
    outputs = find.model(**find.processor(images=photo, text="the cup", return_tensors="pt").to(find.device))
    (wanted,) = find.processor.post_process_grounding(outputs, target_sizes=[(400, 600)])
    assert list(found["box"].values()) == pytest.approx(wanted["box"].tolist(), abs=1e-3)
    assert set(answered) == {"answer", "score", "mask", "box"} and answered["mask"].size == (600, 400)


def test_every_way_to_pair_photos_and_texts(find, photo):
    pairs = [(photo, "cup"), (photo, "red dog"), (CAT, "cup")]
    alone = [find(image, text=text)["score"] for image, text in pairs]
    records = [{"image": image, "text": text} for image, text in pairs]
    assert alone == scores(find([photo, photo, CAT], text=["cup", "red dog", "cup"], batch_size=2))
    assert alone == scores(find([photo, CAT], text=[["cup", "red dog"], "cup"]))
    assert alone == scores(find(records)) and alone == scores(find(iter(records)))
    assert alone[:2] == scores(find(photo, text=["cup", "red dog"]))
    assert alone[::2] == scores(find([photo, CAT], text="cup"))
    assert alone[:1] == scores([find(records[0])]) and alone[:1] == scores(find([photo], text="cup"))
    assert alone[:1] * 2 == scores(find(np.stack([load_photo(photo)] * 2), text="cup"))


@pytest.mark.parametrize("kind", ["array", "PIL"])
def test_a_reused_frame_buffer_is_read_anew(find, kind):
    array, image = np.zeros((40, 40, 3), np.uint8), Image.new("RGB", (40, 40))

    def frames():
        for level in (0, 255):
            array[:] = level
            image.paste(Image.fromarray(array))
            yield array if kind == "array" else image, "cup"

    wanted = [find(image.copy(), text=text)["score"] for image, text in frames()]
    assert wanted == scores(find.stream(frames())) and wanted[0] != wanted[1]


@pytest.mark.parametrize(
    ("images", "text", "message"),
    [
        ([CAT, CAT], ["a", "b", "c"], "2 photos and 3 texts"),
        (CAT, [], "empty"),
        (CAT, None, "text"),
        (CAT, 5, "string"),
    ],
)
def test_bad_pairs_are_named(find, images, text, message):
    with pytest.raises(ValueError, match=message):
        find(images, text=text)


@pytest.mark.parametrize("text", ["", " \t\n", "\u200b", "\u00a0"])
def test_blank_text_is_an_error(find, text):
    with pytest.raises(ValueError, match="empty or blank"):
        find(CAT, text=text)


@pytest.mark.parametrize("text", ["[SEP]", "dog [PAD][CLS] [MASK]", "🐕", "Собака 犬", "CAFÉ", "\ud83d dog", "a\0b"])
def test_any_text_is_only_text(text):
    processor = load_processor("qmvg-swin-s")
    first, *inner, last = processor(CAT, text)["input_ids"][0].tolist()
    assert (first, last) == (101, 102) and inner and not {0, 101, 102, 103} & set(inner)


def test_case_accents_and_apostrophes_do_not_matter():
    processor = load_processor("qmvg-swin-s")
    assert processor.tokenize("The CAFÉ’s door") == processor.tokenize("the cafe's door")


def test_a_long_text_is_cut_with_a_notice(find):
    with pytest.warns(TextCutWarning, match="12 tokens"):
        long, fitting = find(CAT, text=["dog " * 600, "dog " * 10])
    assert long.pop("truncated") and "truncated" not in fitting and long["score"] == pytest.approx(fitting["score"])


@pytest.mark.parametrize("size", [(1, 1), (4000, 10), (10, 4000)])
def test_odd_photos_give_results_inside_them(find, ask, size):
    image = Image.new("RGB", size, "red")
    answered = ask.predict(image, ["what"])[0]
    assert answered["mask"].size == size
    for x0, y0, x1, y1 in (find.predict(image, ["dog"])[0]["box"], answered["box"]):
        assert 0 <= x0 < x1 <= size[0] and 0 <= y0 < y1 <= size[1]


def test_a_stream_goes_on_past_bad_rows(find, tmp_path):
    results = list(find.stream([(tmp_path / "gone.jpg", "dog"), (CAT, "dog"), (CAT, " "), (CAT, "cat")], 3))
    assert ["error" in result for result in results] == [True, False, True, False]
    assert [find(CAT, text=text)["score"] for text in ("dog", "cat")] == scores(results[1::2])


def test_precision_is_lowered_only_where_the_user_left_it_open(find, tiny_qmvg):
    by_name = pipeline("visual-grounding", model=str(tiny_qmvg))
    assert by_name.model.dtype == load_pipeline(tiny_qmvg).model.dtype == fastest_dtype(by_name.device)
    own = pipeline("visual-grounding", model=load_model(tiny_qmvg), processor=find.processor)
    assert own.model.dtype == find.model.dtype == by_name.model.score_head.weight.dtype == torch.float32


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_only_where_the_cpu_has_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert fastest_dtype("cpu") == dtype


def test_a_saved_pipeline_loads_again(tiny_qmvg, tmp_path):
    pipe = load_pipeline(tiny_qmvg)
    pipe.save_pretrained(tmp_path)
    assert pipeline("visual-grounding", model=str(tmp_path))(CAT, text="cat") == pipe(CAT, text="cat")


def test_the_wrong_task_is_named(tiny_qmvg):
    with pytest.raises(ValueError, match="visual-grounding, not answer-grounding"):
        pipeline("answer-grounding", model=str(tiny_qmvg))


def test_an_ensemble_averages_masks_and_votes_on_answers(tiny, tiny_davi, tiny_qmvg, ask, tmp_path):
    for part in tiny("davi", image_size=96):
        part.save_pretrained(tmp_path)
    (alone,), (other,) = ask.predict(CAT, ["what"]), load_pipeline(tmp_path, dtype="float32").predict(CAT, ["what"])
    (twice,) = load_pipeline([tiny_davi] * 2, dtype="float32").predict(CAT, ["what"])
    assert twice["answer"] == alone["answer"] and np.not_equal(twice["mask"], alone["mask"]).mean() < 1e-3
    (mixed,) = load_pipeline([tiny_davi, tmp_path], dtype="float32").predict(CAT, ["what"])
    best = max(alone, other, key=lambda result: result["score"])
    assert alone["answer"] != other["answer"] and mixed["mask"] not in (alone["mask"], other["mask"])
    assert (mixed["answer"], mixed["score"]) == (best["answer"], pytest.approx(best["score"] / 2, abs=0, rel=1e-3))
    with pytest.raises(ValueError, match="ensemble"):
        load_pipeline([tiny_qmvg] * 2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_jpeg_is_decoded_smaller_but_answered_at_its_full_size(orientation, find, ask, photo, tmp_path):
    exif, path = Image.Exif(), tmp_path / "large.jpg"
    exif[0x0112] = orientation
    load_photo(photo).resize((2103, 1405)).save(path, exif=exif)
    whole, (reduced, size) = load_photo(path), load_reduced(path, 700)
    assert size == whole.size and sorted(reduced.size) == [703, 1052]
    assert find(path, "dog")["box"] == pytest.approx(find(whole, "dog")["box"], abs=2)
    assert ask(path, "what")["mask"].size == whole.size
    with Image.open(path) as own:
        assert load_reduced(own, 700)[0].size == whole.size and own.size == (2103, 1405)


def test_decoding_ahead_changes_no_result(find, photo, tmp_path):
    (cut := tmp_path / "cut.jpg").write_bytes(photo.read_bytes()[:2000])
    rng, photos = random.Random(0), [photo, CAT, cut, tmp_path / "none.jpg", load_photo(CAT)]
    rows = [(rng.choice(photos), rng.choice(["dog", "the red cup", " "])) for _ in range(60)]
    wanted = list(find.stream(rows))
    assert list(find.stream(iter(rows), decode_ahead=True)) == wanted
    assert 10 < sum("error" in each for each in wanted) < 50
    assert next(find.stream(itertools.repeat((CAT, "dog")), decode_ahead=True))["score"] > 0

    failing, results = ((CAT, "dog" * (1 // (10 - row) + 1)) for row in range(11)), []
    with pytest.raises(ZeroDivisionError):
        results.extend(find.stream(failing, batch_size=1, decode_ahead=True))
    assert len(results) == 10


@pytest.mark.parametrize("checkpoint", ["tiny_qmvg", "tiny_davi", "tiny_segmenter"])
def test_results_ignore_the_default_dtype_that_a_load_in_another_thread_sets(checkpoint, request, photo):
    pipe = load_pipeline(request.getfixturevalue(checkpoint))
    photo = load_photo(photo).resize((601, 403))
    wanted = pipe.predict(photo, ["dog", "what is red"])
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert pipe.predict(photo, ["dog", "what is red"]) == wanted
    finally:
        torch.set_default_dtype(torch.float32)
