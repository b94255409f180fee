"""Several answer-grounding checkpoints as one."""

from collections import Counter
from typing import Any, Self

import torch
from torch.nn import functional

from ..digests import digest
from .base import GroundingPipeline, Prediction
from .rows import Row

__all__ = ["EnsemblePipeline"]


class EnsemblePipeline(GroundingPipeline):
    """Averages its members' mask probabilities. The answer is the one with the highest mean probability."""

    task_name = "answer-grounding"

    def __init__(self, members: list[GroundingPipeline]) -> None:
        if {member.task for member in members} != {self.task_name} or len({type(m.model) for m in members}) > 1:
            raise ValueError("An ensemble needs answer-grounding checkpoints of one architecture.")
        super().__init__(members[0].model, members[0].processor, device=members[0].device)
        self.members = members

    def compile(self, batch_size: int | None = None, int8: bool = False) -> Self:
        for member in self.members:
            member.compile(batch_size, int8)
            self.model, self._batch_size = self.members[0].model, member._batch_size
        return self

    def digest(self) -> int:
        return digest(*(member.digest() for member in self.members))

    def run_single(self, rows: list[Row], *parameters: Any) -> list[Prediction]:
        batches = [member.forward(member.preprocess(rows)) for member in self.members]
        outputs = [batch["outputs"] for batch in batches]
        side = max(each["mask_logits"].shape[-1] for each in outputs)
        masks = [functional.interpolate(each["mask_logits"][:, None], side, mode="bilinear")[:, 0] for each in outputs]
        mean = {
            "mask_logits": torch.stack(masks).sigmoid().mean(0).logit(eps=1e-6),
            "scores": torch.stack([each["scores"] for each in outputs]).mean(0),
        }
        predictions = self.postprocess(batches[0] | {"outputs": outputs[0] | mean})
        for row, prediction in enumerate(predictions if "sequences" in outputs[0] else ()):
            votes: Counter[str] = Counter()
            for member, each in zip(self.members, outputs, strict=True):
                votes[member.processor.answer(each["sequences"][row])] += each["scores"][row].item() / len(outputs)
            prediction["answer"], prediction["score"] = votes.most_common(1)[0]
        return predictions

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        raise ValueError("An ensemble is not one checkpoint. Save each of its `members`.")
