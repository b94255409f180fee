from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import BlipForQuestionAnswering

from hf_grounding import SAMPLES
from hf_grounding.masks import mask_to_box
from hf_grounding.models.davi.loss import Region, mask_loss

QUESTIONS = ["what is the dog on ?", "color", "where is the big red ball on the left ?"]


def test_answers_and_their_probability_are_stock_blips(tiny, photo):
    model, processor = tiny("davi", awake=True, max_answer_length=5)
    stock = BlipForQuestionAnswering(model.config.blip_config).eval()
    stock.load_state_dict(model.blip.state_dict())
    for question in QUESTIONS:
        batch = processor(photo, question)
        wanted = stock.generate(**batch, max_new_tokens=5, return_dict_in_generate=True, output_logits=True)
        outputs = model(**batch)
        assert outputs.sequences.tolist() == wanted.sequences[:, 1:].tolist()
        probability = torch.cat(wanted.logits).softmax(-1).amax(-1).prod()
        assert outputs.scores.item() == pytest.approx(probability.item(), rel=1e-3)


def test_questions_about_one_photo_encode_it_once(tiny, photo):
    model, processor = tiny("davi")
    calls = []
    encoder = model.blip.text_encoder
    for module in (
        model.blip.vision_model.embeddings,
        encoder.embeddings,
        encoder.encoder.layer[0].crossattention.self.key,
    ):
        module.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    model(**processor(photo, QUESTIONS))
    assert calls == [1, 3, 1]


def test_a_tiny_model_learns_ten_answers_and_generates_them(tiny):
    model, processor = tiny("davi")
    things = ["dog", "cat", "cup", "spoon", "ball"]
    answers = [f"{start} {thing}" for start in ("a red", "on the big blue") for thing in things]
    questions = [f"{start} the {thing}" for start in ("what color is", "where is") for thing in things]
    photo = SAMPLES / "cat.jpg"
    batch = processor(photo, questions, annotations=[{"answer": answer} for answer in answers])
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(200):
        optimiser.zero_grad()
        (loss := model(**batch).loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        if loss < 0.03:
            break
    results = processor.post_process_grounding(model(**processor(photo, questions)), [(30, 45)])
    assert [result["answer"] for result in results] == answers


@pytest.mark.parametrize(
    ("annotation", "trained"),
    [({"answer": "dog"}, {"answer"}), ({"box": [9, 9, 99, 99]}, {"mask"}), ({}, set())],
)
def test_a_row_trains_the_part_that_it_has(tiny, photo, annotation, trained):
    model, processor = tiny("davi")
    model(**processor(photo, "what", annotations=[annotation])).loss.backward()
    parts = {"answer": model.blip.text_decoder, "mask": model.segmentor}
    assert {name for name, part in parts.items() if any(each.grad.any() for each in part.parameters())} == trained


def test_the_papers_form_ignores_the_attention_maps(tiny, photo):
    for attention_maps in (True, False):
        model, processor = tiny("davi", awake=True, attention_maps=attention_maps)
        batch = processor(photo, "what")
        per_photo, per_row = model.extract_features(**batch)
        without = model(features=per_photo | per_row | {"maps": per_row["maps"] * 0}, **batch).mask_logits
        assert torch.equal(without, model(**batch).mask_logits) != attention_maps


def test_another_image_size_resizes_the_positions(tiny, photo):
    model, processor = tiny("davi", image_size=96)
    assert model(**processor(photo, "what")).mask_logits.shape == (1, 24, 24)


def test_a_box_asks_for_a_solid_shape_of_its_extent_and_not_for_its_corners():
    box, cross, inner = torch.zeros(3, 1, 16, 16)
    box[:, 4:12, 4:12] = cross[:, 4:12, 6:10] = cross[:, 6:10, 4:12] = inner[:, 5:11, 5:11] = 1

    def loss(mask, region):
        return mask_loss(mask * 40 - 20, box * 255, torch.tensor([region])).item()

    assert loss(cross, Region.BOX) < 1e-3 and loss(box, Region.MASK) < 1e-3
    assert loss(cross, Region.MASK) > 1 and loss(cross.roll(4, 2), Region.BOX) > 0.3
    assert loss(box - inner, Region.BOX) > 0.2


@pytest.mark.parametrize("size", [(640, 320), (160, 800)])
@pytest.mark.parametrize("kind", ["mask", "box"])
def test_a_region_survives_the_round_trip_to_the_square(tiny, size, kind):
    _, processor = tiny("guided-segmenter")
    box = [size[0] // 4, size[1] // 8, size[0] // 2, size[1] // 2]
    mask = Image.new("L", size)
    mask.paste(1, box)
    labels = processor(Image.new("RGB", size), "what", [{kind: {"mask": mask, "box": box}[kind]}])["mask_labels"]
    outputs = SimpleNamespace(mask_logits=labels / 10 - 12.75, scores=torch.ones(1))
    (result,) = processor.post_process_grounding(outputs, [size[::-1]])
    assert (result["mask"].mode, result["mask"].size, np.unique(result["mask"]).tolist()) == ("L", size, [0, 255])
    assert result["box"].tolist() == box


def test_a_mask_of_another_size_is_refused(tiny, photo):
    with pytest.raises(ValueError, match=r"\(400, 600\).*\(600, 400\)"):
        tiny("davi")[1](photo, "what", [{"mask": Image.new("L", (400, 600))}])


def test_specks_do_not_stretch_the_box():
    mask = np.zeros((50, 50), bool)
    assert mask_to_box(mask) is None
    mask[10:20, 5:15] = mask[0, 0] = mask[47:, 47:] = True
    assert mask_to_box(mask) == [5, 10, 15, 20]
    mask[30:38, 20:28] = True
    assert mask_to_box(mask) == [5, 10, 28, 38]
