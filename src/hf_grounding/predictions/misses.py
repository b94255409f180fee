"""A sheet of the rows that were furthest off."""

from bisect import insort
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from .. import drawing
from ..data import Record
from ..data.labels import read_mask, true_mask
from ..files import refuse_overwrite
from ..metrics.overlap import THRESHOLD
from ..metrics.summary import region_iou
from ..photos import load_photo

CELL, COLUMNS = 384, 4


class WorstMisses:
    """Keeps the `count` misses of lowest IoU; of equal ones, those that the model was surest of."""

    def __init__(self, path: Path, count: int) -> None:
        drawing.check_picture(path)
        self.path, self.count = path, count
        self.kept: list[tuple[tuple[float, float], int, Mapping[str, Any]]] = []

    def see(self, index: int, comparison: Mapping[str, Any], prediction: Mapping[str, Any]) -> None:
        """Consider one row. A mask is a path or PNG bytes."""
        if isinstance(prediction.get("mask"), Path):
            refuse_overwrite(self.path, prediction["mask"])
        iou = region_iou(comparison)
        if iou is not None and iou <= THRESHOLD and not comparison["error"]:
            insort(self.kept, ((iou, -prediction.get("score", 0)), index, prediction))
            del self.kept[self.count :]

    def save(self, records: Any) -> None:
        """Draw the truth in the first colour and the prediction in the second."""
        tiles, captions = [], []
        for (iou, _), index, prediction in self.kept:
            record = records[index]
            tiles.append(drawing.fit(_draw(record, prediction), CELL))
            answer = f" > {prediction['answer']}" if prediction.get("answer") else ""
            row = record["origin"].rpartition(", ")[2]
            captions.append(f"{row}, IoU {iou:.2f}: {record['text'] or record['question']}{answer}")
        if not tiles:
            tiles, captions = [Image.new("RGB", (CELL, 1), "white")], ["No misses."]
        drawing.save_picture(drawing.contact_sheet(tiles, captions, COLUMNS, CELL), self.path)


def _draw(record: Record, prediction: Mapping[str, Any]) -> Image.Image:
    picture = load_photo(record["image"])
    true = true_mask(record, picture.size)
    mask = prediction.get("mask")
    predicted = read_mask({"bytes" if isinstance(mask, bytes) else "path": mask}, picture.size) if mask else None
    boxes = [record["box"], prediction.get("box")]
    for index, region in enumerate((true, predicted)):
        if region is not None:
            image = Image.fromarray(region)
            picture, boxes[index] = drawing.draw_mask(picture, image, drawing.color(index)), None
    return drawing.draw_boxes(picture, boxes, ["true", "predicted"])
