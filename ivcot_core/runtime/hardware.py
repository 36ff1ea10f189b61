"""Which number formats a device multiplies natively, and so faster than float32."""

import re
from functools import cache

import torch


def _cpu_has(instructions: str) -> bool:
    """torch.cpu.get_capabilities is the public way to ask, but is newer than the oldest PyTorch that we support."""
    return torch.backends.mkldnn.is_available() and getattr(torch.cpu, f"_is_{instructions}_supported", bool)()


# Before Ampere, only these have tensor cores. The GTX 16 series shares their architecture, and is slow in float16.
_TENSOR_CORES = re.compile(r"RTX|V100|TITAN V|Tesla T4")

# PyTorch's fused attention is quick in bfloat16 only with Intel's AMX. Other x86 CPUs are quicker with plain products.
CPU_FUSES_BFLOAT16_ATTENTION = _cpu_has("amx_tile") or not _cpu_has("avx512_bf16")


def _cuda_formats(device: torch.device) -> dict[torch.dtype, bool]:
    card = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return {torch.bfloat16: not card.gcnArchName.startswith(("gfx10", "gfx8", "gfx900", "gfx906"))}
    generation = card.major, card.minor
    tensor_cores = generation >= (8, 0) or bool(_TENSOR_CORES.search(card.name))
    return {
        torch.bfloat16: generation >= (8, 0),
        torch.float16: tensor_cores,
        torch.int8: tensor_cores and generation >= (7, 5),
        torch.float8_e4m3fn: generation >= (8, 9),
    }


@cache
def _formats(device: torch.device) -> dict[torch.dtype, bool]:
    if device.type == "cpu":
        return {torch.bfloat16: _cpu_has("avx512_bf16"), torch.int8: _cpu_has("vnni")}
    if device.type == "cuda":
        return _cuda_formats(device)
    if device.type == "mps":
        return {torch.bfloat16: torch.backends.mps.is_macos_or_newer(14, 0)}
    return {torch.bfloat16: device.type == "xpu" and torch.xpu.is_bf16_supported(False)}


@torch.compiler.assume_constant_result
def multiplies(device: torch.device, dtype: torch.dtype) -> bool:
    return _formats(device).get(dtype, False)
