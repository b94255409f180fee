"""What the page says about a result. All text passes through `_text`, so a visitor's words stay words."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..drawing import color, is_absent
from ..explain import Explanation, Panel


def notice(message: str, kind: str = "hint") -> str:
    """A line of the given kind: "hint", "busy" or "problem"."""
    return f'<p class="{kind}">{_text(message)}</p>'


def findings(texts: Sequence[str], predictions: Sequence[Mapping[str, Any]], size: tuple[int, int]) -> str:
    """One line for each prediction, which makes sense to someone who cannot see the picture."""
    return "".join(_finding(index, *pair, size) for index, pair in enumerate(zip(texts, predictions, strict=True)))


def stages(explanation: Explanation) -> str:
    """The pictures of an explanation, under headings that say how to read them."""
    return (
        "<h3>1. Seeing</h3><p>After each stage of the image encoder, a gate made from the phrase weights each place, "
        "from least (blue) to most (yellow). It may mark the thing either way.</p>"
        f"{_figures(explanation.gate_panels(), 'gates')}"
        "<h3>2. Reasoning</h3><p>Each stage rereads the phrase, attends to the photo (yellow) and redraws the box.</p>"
        f"{_figures(explanation.reasoning_panels(), 'reasoning')}"
    )


def _figures(panels: Sequence[Panel], kind: str) -> str:
    figures = []
    for image, caption in panels:
        image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        figures.append(f'<figure><img src="{source}" alt="Heat map"><figcaption>{_text(caption)}</figcaption></figure>')
    return f'<div class="figures {kind}">{"".join(figures)}</div>'


def _finding(index: int, text: str, prediction: Mapping[str, Any], size: tuple[int, int]) -> str:
    score, place = f"{prediction['score']:.0%}", _place(prediction["box"], size)
    if "mask" in prediction:
        kind, subject = "result answer", prediction.get("answer") or "No answer"
        detail = f"{score} confident. The evidence is {place}."
    else:
        kind, subject = "result", text if len(text) <= 200 else text[:200] + "…"
        detail = f"probably not in this photo (score {score})" if is_absent(prediction) else f"{place} (score {score})"
    if prediction.get("truncated"):
        detail += " The text was too long, so only its start was read."
    swatch = f'<span class="swatch" style="background:{color(index)}"></span>'
    return f'<p class="{kind}">{swatch}<b>{_text(subject)}</b> <span class="hint">{_text(detail)}</span></p>'


def _place(box: Sequence[float], size: tuple[int, int]) -> str:
    """Where a box lies in a photo of `(width, height)`, in words."""
    (x0, y0, x1, y1), (width, height) = box, size
    if (x1 - x0) * (y1 - y0) > 0.7 * width * height:
        return "across most of the photo"
    row = ("top", "", "bottom")[min(2, int(1.5 * (y0 + y1) / height))]
    column = ("left", "", "right")[min(2, int(1.5 * (x0 + x1) / width))]
    return f"at the {row} {column}".replace("  ", " ").strip() if row or column else "in the middle"


def _text(text: str) -> str:
    """Escape HTML, and the braces and dollars of Gradio's templates."""
    return re.sub(r"""[&<>"'`${}\\]""", lambda match: f"&#{ord(match[0])};", text)
