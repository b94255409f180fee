"""Where QMVG looked: the pictures of the paper's Figure 4, for any photo and phrase."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from .drawing import contact_sheet, draw_boxes, draw_heat, draw_predictions, fit
from .models.qmvg.processing import to_pixel_boxes
from .photos import Photo, load_photo

_SIDE = 384

Panel = tuple[Image.Image, str]


@dataclass
class Explanation:
    """QMVG's inner steps on one photo and phrase. Each map is a `[height, width]` array that covers just the photo."""

    photo: Image.Image
    text: str
    prediction: dict[str, Any]
    gate_maps: list[np.ndarray]
    """For each Swin stage, what the text multiplies each place's features by: 0 to 2, where 1 changes nothing."""
    attentions: list[np.ndarray]
    """For each reasoning stage, its attention to the photo."""
    boxes: list[list[float]]
    """For each reasoning stage, its `[x0, y0, x1, y1]` in pixels. The last is the prediction's."""

    def gate_panels(self) -> list[Panel]:
        """A captioned picture of each gate. Colours span the range that the caption gives."""
        small = fit(self.photo, _SIDE)
        return [
            (draw_heat(small, _stretch(gate)), f"Gate {stage}: {gate.min():.2f} to {gate.max():.2f}")
            for stage, gate in enumerate(self.gate_maps, 1)
        ]

    def reasoning_panels(self) -> list[Panel]:
        """A captioned picture of each reasoning stage's attention and box."""
        small = fit(self.photo, _SIDE)
        scale = _SIDE / max(self.photo.size)
        return [
            (
                draw_boxes(draw_heat(small, _stretch(heat)), [[scale * value for value in box]]),
                f"Reasoning stage {stage}",
            )
            for stage, (heat, box) in enumerate(zip(self.attentions, self.boxes, strict=True), 1)
        ]

    def sheet(self) -> Image.Image:
        """All on one picture: the photo and its gates, then the reasoning stages and the result."""
        result = draw_predictions(self.photo, [self.text], [self.prediction], side=_SIDE)
        panels = [(self.photo, self.text), *self.gate_panels(), *self.reasoning_panels(), (result, "Result")]
        return contact_sheet([image for image, _ in panels], [caption for _, caption in panels], columns=4)


def explain(pipe: Any, photo: Photo, text: str) -> Explanation:
    """Run a visual-grounding pipeline on one phrase, and keep what happened on the way."""
    if pipe.task != "visual-grounding":
        raise ValueError(f"Only a visual-grounding model can be explained, but this one is for {pipe.task}.")
    image = load_photo(photo)
    batch = pipe.processor(images=image, text=text, return_tensors="pt").to(pipe.model.device)
    with torch.inference_mode():
        outputs = pipe.model(**batch, output_attentions=True)
    truncated = pipe.processor.is_too_long(text)
    (prediction,) = pipe.postprocess({"outputs": dict(outputs), "rows": [(image.size[::-1], truncated)]})
    covered = batch["pixel_mask"][0].bool().cpu()
    return Explanation(
        photo=image,
        text=text,
        prediction=prediction,
        gate_maps=[_over_photo(gate[0], covered) for gate in outputs.gate_maps],
        attentions=[_over_photo(attention, covered) for attention in outputs.image_attentions[0]],
        boxes=to_pixel_boxes(outputs.stage_boxes[0], *image.size).tolist(),
    )


def _over_photo(grid: torch.Tensor, covered: torch.Tensor) -> np.ndarray:
    """Enlarge a grid that covers the padded canvas to the canvas's pixels, and keep those that the photo `covered`."""
    rows, columns = covered.any(1), covered.any(0)
    cell = covered.shape[0] / grid.shape[0]
    # Cells of pure padding are cut first: they would bleed into the photo's edge and widen the colours' range.
    height, width = (math.ceil(int(side.sum()) / cell) for side in (rows, columns))
    cells = grid[None, None, :height, :width].float().cpu()
    pixels = torch.nn.functional.interpolate(cells, (round(height * cell), round(width * cell)), mode="bilinear")
    return pixels[0, 0, : int(rows.sum()), : int(columns.sum())].numpy()


def _stretch(values: np.ndarray) -> np.ndarray:
    """Spread values over 0 to 1. A flat map, such as an untrained gate's, stays flat."""
    spread = float(np.ptp(values))
    return (values - values.min()) / spread if spread > 1e-5 else np.full_like(values, 0.25)
