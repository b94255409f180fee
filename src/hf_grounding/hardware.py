"""Where and in which precision a model runs fastest."""

import torch

__all__ = ["best_device", "fastest_dtype"]


def best_device() -> torch.device:
    """Return the machine's accelerator, or else its CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fastest_dtype(device: torch.device | str) -> torch.dtype:
    """Return bfloat16 where `device` has instructions for it, else float32: emulated bfloat16 is slower."""
    device = torch.device(device)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32
