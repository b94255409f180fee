import contextlib
import math
import random
from types import SimpleNamespace

import pytest
import timm
import torch
from PIL import Image
from torch import nn

from hf_grounding import SAMPLES, QMVGConfig, QMVGModel
from hf_grounding.models.qmvg.decoder import QueryAttention
from hf_grounding.models.qmvg.guidance import Gate
from hf_grounding.models.qmvg.loss import grounding_loss
from hf_grounding.models.qmvg.swin import AlignedWindowAttention, WindowAttention


def test_an_untrained_gate_is_the_identity():
    channel, spatial = Gate(32, 8, 4, 16)(torch.randn(2, 3, 3, 32), torch.randn(2, 8))
    assert (channel == 1).all() and (spatial == 1).all()


def test_trained_gates_depend_on_the_photo_and_on_the_text(tiny, photo):
    model, processor = tiny("qmvg")
    torch.manual_seed(0)
    photos, texts = [photo, photo, SAMPLES / "cat.jpg"], ["the cup", "a red dog", "the cup"]
    batch = processor(photos, texts, annotations=[{"box": [9 + 50 * i, 9, 200, 200]} for i in range(3)])
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(5):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
    seen = []
    for gate in model.gates:
        gate.register_forward_hook(lambda module, inputs, gates: seen.extend(gates))
    model(**batch)
    assert len(seen) == 8
    for same, other_text, other_photo in seen:
        assert (same - other_text).abs().max() > 1e-5 < (same - other_photo).abs().max()


def test_outputs_have_a_box_and_attention_for_every_stage(tiny):
    model, processor = tiny("qmvg", awake=True, num_stages=3)
    batch = processor(Image.new("RGB", (100, 40), "red"), ["dog", "the red dog"], padding="max_length")
    outputs = model(**batch, output_attentions=True)
    assert outputs.stage_boxes.shape == (2, 3, 4) and torch.equal(outputs.stage_boxes[:, -1], outputs.pred_boxes)
    assert [tuple(each.shape) for each in outputs.gate_maps] == [(2, side, side) for side in (16, 8, 4, 2)]
    torch.testing.assert_close(outputs.image_attentions[:, :, 0].sum(-1), torch.ones(2, 3))  # row 1 is padding
    torch.testing.assert_close(outputs.text_attentions[0, :, :3].sum(-1), torch.ones(3))
    assert outputs.text_attentions.shape == (2, 3, 12)


def test_without_guidance_the_photo_is_encoded_without_the_text(tiny, photo):
    model, processor = tiny("qmvg", awake=True, guidance=False, num_stages=1)
    assert not [name for name in model.state_dict() if name.startswith(("gates", "guide"))]
    seen = []
    model.fusion.register_forward_hook(lambda module, inputs, cells: seen.append(cells[0]))
    boxes = model(**processor(photo, ["the cup", "a dog"])).stage_boxes
    torch.testing.assert_close(seen[0][0], seen[0][1])
    assert boxes.shape == (2, 1, 4) and not torch.allclose(boxes[0], boxes[1])


@pytest.mark.parametrize(
    "fields",
    [
        {"vision_model": "swinv2_tiny_window8_256"},
        {"vision_model": "swinv2_cr_tiny_224"},
        {"vision_args": {"embed_dim": 8, "depths": [1, 1, 1], "num_heads": [1, 1, 1]}},
        {"text_config": {"model_type": "distilbert", "dim": 16, "n_layers": 1, "n_heads": 2, "vocab_size": 99}},
        {"text_config": {"model_type": "roberta", "hidden_size": 24, "num_hidden_layers": 1, "vocab_size": 99}},
    ],
)
def test_other_backbones_fit(tiny, photo, tmp_path, fields):
    model, processor = tiny("qmvg", awake=True, **fields)
    model.save_pretrained(tmp_path)
    batch = processor(photo, ["the cup", "dog"])
    torch.testing.assert_close(QMVGModel.from_pretrained(tmp_path)(**batch).pred_boxes, model(**batch).pred_boxes)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"image_size": 100}, "multiple of 32"),
        ({"num_stages": 0}, "at least 1"),
        ({"vision_model": "resnet18"}, "Swin"),
    ],
)
def test_a_bad_config_is_named(tiny, fields, message):
    with pytest.raises(ValueError, match=message):
        tiny("qmvg", **fields)


def test_query_attention_is_multi_head_attention():
    torch.manual_seed(0)
    ours, stock = QueryAttention(16, 4, 0), nn.MultiheadAttention(16, 4, batch_first=True)
    stock.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    stock.in_proj_bias.data = torch.cat([ours.query.bias, torch.randn(16), ours.value.bias])
    stock.out_proj = ours.output
    query, tokens, valid = torch.randn(2, 16), torch.randn(2, 5, 16), torch.arange(5) < torch.tensor([[5], [2]])
    wanted = [each[:, 0] for each in stock(query[:, None], tokens, tokens, ~valid)]
    torch.testing.assert_close(list(ours(query, tokens, valid)), wanted)


@pytest.mark.parametrize("shifted", [False, True])
def test_aligned_window_attention_is_timms(shifted):
    torch.manual_seed(0)
    attention, windows = AlignedWindowAttention(16, 2, window_size=7), torch.randn(8, 49, 16)
    mask = -100.0 * (torch.rand(4, 49, 49) < 0.3) if shifted else None
    torch.testing.assert_close(attention(windows, mask), WindowAttention.forward(attention, windows, mask))


def test_the_loss_is_summed_over_stages_and_an_absent_thing_trains_only_the_score():
    config = QMVGConfig(l1_weight=5, giou_weight=2, score_weight=1)
    boxes = torch.tensor([0.5, 0.5, 0.2, 0.4]).repeat(2, 3, 1).requires_grad_()
    labels = torch.tensor([[0.5, 0.5, 0.2, 0.5], [math.nan] * 4])  # IoU and GIoU 0.8
    loss = grounding_loss(boxes, torch.tensor([2.0, 2.0]), labels, config)
    score = (math.log1p(math.exp(-2)) + math.log1p(math.exp(2))) / 2
    assert loss.item() == pytest.approx(3 * (5 * 0.1 + 2 * 0.2) / 2 + score, abs=1e-4)
    loss.backward()
    assert boxes.grad[0].any() and not boxes.grad[1].any()


def test_boxes_survive_the_round_trip_to_the_canvas(tiny):
    _, processor = tiny("qmvg")
    rng = random.Random(0)
    for width, height in [(1, 1), (3, 2), (4000, 10), (10, 4000), *(rng.sample(range(1, 900), 2) for _ in range(30))]:
        (x0, x1), (y0, y1) = (sorted(rng.uniform(0, side) for _ in range(2)) for side in (width, height))
        placement = rng.uniform(0.5, 1), rng.random(), rng.random()
        batch = processor(Image.new("RGB", (width, height)), "dog", [{"box": [x0, y0, x1, y1]}], [placement])
        outputs = SimpleNamespace(pred_boxes=batch["labels"], scores=torch.ones(1))
        (result,) = processor.post_process_grounding(outputs, [(height, width)])
        assert result["box"].tolist() == pytest.approx([x0, y0, x1, y1], abs=1e-2)
        mask, scale = batch["pixel_mask"][0], placement[0] * 64 / max(width, height)
        assert [mask.any(0).sum(), mask.any(1).sum()] == pytest.approx([width * scale, height * scale], abs=1)
        assert torch.equal(batch["pixel_values"][0, 0] != 0, mask)


def test_positions_follow_the_photo_on_the_canvas(tiny):
    fusion = tiny("qmvg")[0].fusion
    maps = [torch.zeros(2, 2, 2, lateral.in_features) for lateral in fusion.laterals]
    tokens, valid = fusion(maps, torch.tensor([[[0, 32], [0, 64]], [[32, 32], [0, 64]]]))
    assert valid.tolist() == [[True, False, True, False], [False, True, False, True]]
    torch.testing.assert_close(tokens[0, valid[0]], tokens[1, valid[1]])


@pytest.mark.parametrize("size", [64, 96, 128])  # 96 needs padded windows
def test_the_cpus_shortcuts_compute_what_timm_does(size, tiny):
    model, _ = tiny("qmvg", awake=True, image_size=size)
    stock = timm.create_model(model.config.vision_model, img_size=size, **model.config.vision_args).eval()
    assert not stock.load_state_dict(model.swin.state_dict(), strict=False).unexpected_keys
    pixels = torch.randn(3, 3, size, size, generator=torch.Generator().manual_seed(size))
    wanted = stock.layers(stock.patch_embed(pixels))
    for gradients in (True, False):
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(model.swin.layers(model.swin.patch_embed(pixels)), wanted, atol=1e-4, rtol=1e-4)


def test_a_training_step_never_asks_its_device_for_a_value(tiny, photo, monkeypatch):
    """The meta device has none, and takes the branches that a GPU does."""
    model, processor = tiny("qmvg")
    monkeypatch.setattr("transformers.masking_utils.is_tracing", lambda *_: True)  # as within a CUDA graph
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # meta has none
    batch = processor(photo, ["dog", "the red cup"], [{"box": [1, 2, 30, 40]}, {"box": None}]).to("meta")
    model.to("meta").train()(**batch).loss.backward()
    assert all(each.grad.is_meta for each in model.parameters())


def test_a_label_and_a_prediction_with_no_area_give_a_finite_loss(tiny):
    box = torch.tensor([[0.5, 0.5, 0.0, 0.0]])
    assert grounding_loss(box[:, None], torch.zeros(1), box, tiny("qmvg")[0].config).isfinite()
