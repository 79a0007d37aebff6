"""What this machine does quickly."""

import re
import warnings

import torch


def gpu_fault() -> str:
    """Why this build of torch can't use the NVIDIA GPU that is here, with the remedy. Nothing if it can, or none is."""
    if not (torch.version.cuda and torch.cuda.device_count()):  # which asks the driver, and not CUDA
        return ""
    with warnings.catch_warnings(action="ignore"):  # torch's own, of the same
        if not torch.cuda.is_available():
            cause = f"its driver doesn't work with CUDA {torch.version.cuda}. Update that, or install"
        elif not _has_kernels_for(torch.cuda.get_device_capability()):
            cause = f"it has no code for a {torch.cuda.get_device_name()}. Install"
        else:
            return ""
    return f"This build of torch can't use the GPU: {cause} a build for CUDA 12: `make install TORCH=cu126`."


def _has_kernels_for(capability: tuple[int, int]) -> bool:
    built = [int(number) for name in torch.cuda.get_arch_list() for number in re.findall(r"\d+", name)]
    return 10 * capability[0] + capability[1] >= min(built, default=0)


def best_device() -> torch.device:
    if gpu_fault():
        return torch.device("cpu")
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    may_use_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return may_use_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
