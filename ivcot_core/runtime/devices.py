"""Choosing a device and a precision, and moving modules to the device when they are needed."""

import os

import torch
from torch import nn

from ..errors import IVCoTError
from .hardware import multiplies

Device = str | torch.device | None
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_HOST = torch.device("cpu")


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def usable_device(device: Device) -> torch.device:
    """The user's choice, checked, or the default."""
    try:
        return default_device() if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        cause = str(error).splitlines()[0]
        raise IVCoTError(f"Cannot use the device {device!r} ({cause}). Try {default_device().type!r}.") from error


def chosen_dtype(dtype: torch.dtype | None) -> torch.dtype | None:
    """The parameter, or else the environment's choice, or else None."""
    if not isinstance(dtype, torch.dtype | None):
        raise IVCoTError(f"dtype must be a torch dtype, such as torch.bfloat16, not {dtype!r}.")
    if (name := os.environ.get("IVCOT_DTYPE")) and name not in DTYPES:
        raise IVCoTError(f"IVCOT_DTYPE must be {' or '.join(DTYPES)}, not {name!r}.")
    return dtype or DTYPES.get(name or "")


def default_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the device has it natively, and otherwise float32: Sana overflows in float16."""
    return chosen_dtype(None) or (torch.bfloat16 if multiplies(device, torch.bfloat16) else torch.float32)


class Placement:
    """With `offload`, only the module that is at work is on the device, and the others wait in host memory."""

    def __init__(self, device: torch.device, offload: bool) -> None:
        self._device, self._offload = device, offload
        self._resident: nn.Module | None = None
        self.idle_device = _HOST if offload else device

    def bring(self, module: nn.Module) -> None:
        if self._offload:
            if self._resident is not None and self._resident is not module:
                self._resident.to(_HOST)
            self._resident = module
            module.to(self._device)
