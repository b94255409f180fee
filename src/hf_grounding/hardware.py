"""Where and in which precision a model runs fastest."""

import platform

import torch

__all__ = ["best_device", "check_int8", "fastest_dtype", "is_x86", "runs_int8"]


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


def is_x86(device: torch.device | str) -> bool:
    return torch.device(device).type == "cpu" and platform.machine() in ("x86_64", "AMD64")


def runs_int8(device: torch.device | str) -> bool:
    """Whether `device` is a CPU with VNNI. On other x86 CPUs, sums of 8-bit products overflow."""
    has = torch.cpu.get_capabilities()
    return is_x86(device) and bool(has.get("avx512_vnni") or has.get("avx_vnni"))


def check_int8(device: torch.device | str) -> None:
    if not runs_int8(device):
        raise ValueError(f"int8 needs an x86 CPU with VNNI instructions, which this {device} device is not.")
