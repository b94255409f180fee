"""A summary, for people."""

from collections.abc import Mapping
from typing import Any

from .intervals import MIN_PHOTOS

LABELS = {
    "accuracy": "Accuracy (IoU > 0.5)",
    "mean_iou": "Mean IoU",
    "mask_iou": "Mask IoU",
    "box_iou": "Box IoU",
    "vqa_accuracy": "VQA accuracy",
    "absent_rejected": "Absent, and said so",
    "present_kept": "Present, and said so",
}


def report(summary: Mapping[str, Any]) -> str:
    """A table of what `summarise` returned, in percent."""
    lines = [f"{'':24}{'%':>6}{'95% interval':>16}{'rows':>9}"]
    for name, label in LABELS.items():
        if name in summary["counts"]:
            bounds = summary["intervals"][name]
            spread = " - ".join(f"{100 * bound:.1f}" for bound in bounds) if bounds else f"< {MIN_PHOTOS} photos"
            lines.append(f"{label:24}{100 * summary[name]:6.1f}{spread:>16}{summary['counts'][name]:9,}")
    others = {f"Accuracy (IoU > {key})": value for key, value in summary.get("accuracy_at", {}).items()}
    others["AUROC of the score"] = summary.get("score_auroc")
    for label, value in others.items():
        if value is not None and label != LABELS["accuracy"]:
            lines.append(f"{label:24}{100 * value:6.1f}")
    failed = f" {summary['errors']:,} had an error and count as wrong." if summary["errors"] else ""
    return "\n".join([*lines, f"{summary['rows']:,} rows on {summary['photos']:,} photos.{failed}"])
