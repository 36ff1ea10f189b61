"""What all processes must decide alike: when to save, when to stop, and whether one of them has failed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator

from ivcot_core.errors import IVCoTError


class Consensus:
    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self.failed = False  # whether every process is raising an error, so that they can still act together

    def largest(self, *values: int) -> list[int]:
        """Each value's maximum over the processes."""
        return self._accelerator.gather(torch.tensor([values], device=self._accelerator.device)).amax(dim=0).tolist()

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """An error in one process is raised in all. The block itself must not wait for other processes."""
        try:
            yield
        except Exception:
            self.failed = bool(self.largest(True)[0])
            raise
        self.failed = bool(self.largest(False)[0])
        if self.failed:
            raise IVCoTError("Another process of this run has failed, and names the cause.")
