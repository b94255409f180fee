import numpy as np
import pytest
import torch
from PIL import Image

from hf_grounding.explain import _over_photo, explain
from hf_grounding.pipelines import load_pipeline


@pytest.fixture(scope="module")
def pipe(tiny_qmvg):
    return load_pipeline(tiny_qmvg)


@pytest.mark.parametrize("size", [(200, 100), (90, 160), (1, 1), (4000, 10)])
def test_it_explains_the_pipelines_own_prediction(pipe, photo, size):
    image = Image.open(photo).resize(size)
    explanation = explain(pipe, image, "a dog")
    (expected,) = pipe.predict(image, ["a dog"])
    assert explanation.prediction == expected
    assert explanation.boxes[-1] == pytest.approx(expected["box"], abs=0.06)

    config = pipe.model.config
    assert (len(explanation.gate_panels()), len(explanation.reasoning_panels())) == (4, config.num_stages)
    shape = [config.image_size * side / max(size) for side in size[::-1]]
    for heat in explanation.gate_maps + explanation.attentions:
        assert heat.shape == pytest.approx(shape, abs=1)
        assert np.isfinite(heat).all()
    assert explanation.sheet().mode == "RGB"


def test_a_cell_lands_on_its_part_of_the_photo_and_padding_is_ignored():
    covered = torch.zeros(128, 128, dtype=torch.bool)
    covered[:80] = True
    grid = torch.zeros(4, 4)
    grid[1, 2], grid[3] = 1, 100
    heat = _over_photo(grid, covered)
    assert heat.shape == (80, 128)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((48, 80), abs=1)
    assert heat.max() <= 1


def test_only_phrase_models_and_real_phrases(pipe, tiny_davi, photo):
    with pytest.raises(ValueError, match="answer-grounding"):
        explain(load_pipeline(tiny_davi), photo, "a dog")
    with pytest.raises(ValueError, match=r"empty|blank"):
        explain(pipe, photo, " ")
