"""The compact format: only what differs from the base models.

A stored tensor takes the place of the base's tensor of that name. A stored pair `NAME.up`, `NAME.down` is a low-rank
update: `up @ down` is added to the base's `NAME`.
"""

import torch

from .bases import State, Tensors

__all__ = ["LowRank", "expand", "shrink"]

LowRank = dict[str, tuple[torch.Tensor, torch.Tensor]]


def expand(stored: State, base: Tensors, dtype: torch.dtype = torch.float32) -> tuple[State, LowRank]:
    """Return the whole state that `stored` stands for, with the base's tensors in `dtype`, and its low-rank updates."""
    stored, state, low_rank = dict(stored), State(), LowRank()
    for name, tensor in base:
        if f"{name}.up" in stored and f"{name}.down" in stored:
            low_rank[name] = stored.pop(f"{name}.up"), stored.pop(f"{name}.down")
            up, down = low_rank[name]
            if (len(up), *down.shape[1:]) != tensor.shape or up.shape[1:] != down.shape[:1]:
                raise ValueError(f"The checkpoint's update of {name} does not fit the base model's weight.")
            tensor = _updated(tensor, up, down)
        state[name] = _cast(tensor, dtype)
    # A factor that found no partner or no weight stays in, to be reported as unexpected.
    return state | {name: _cast(tensor, torch.float32) for name, tensor in stored.items()}, low_rank


def shrink(state: State, base: State, low_rank: LowRank, dtype: torch.dtype | None = None) -> State:
    """Return what `expand` needs to rebuild `state`, in `dtype` if given.

    Values decide, not flags: a base tensor that was trained in any other way than `low_rank` says is stored whole.
    """
    stored = {}
    for name, tensor in state.items():
        tensor = tensor.cpu()
        if name in base and torch.equal(tensor, base[name].to(tensor.dtype)):
            continue
        if name in base and name in low_rank:
            expected = _updated(base[name], *low_rank[name]).to(tensor.dtype)
            if torch.allclose(tensor, expected, rtol=2 * torch.finfo(tensor.dtype).eps, atol=5e-7):  # rounding only
                stored[f"{name}.up"], stored[f"{name}.down"] = low_rank[name]
                continue
        stored[name] = tensor
    return {name: _cast(tensor, dtype).clone() for name, tensor in stored.items()}


def _updated(weight: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    return torch.addmm(weight.float(), up.float(), down.float())


def _cast(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    return tensor.to(dtype) if dtype and tensor.is_floating_point() else tensor
