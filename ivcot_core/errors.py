"""The one exception for problems that the user can fix, and how commands report it."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LESS_MEMORY = (
    "Use --offload, --fp8, or a smaller batch or size; in training, --micro-batch-size 1 and --checkpointing."
)


class IVCoTError(ValueError):
    """Bad input. The message names the cause and what to do about it."""


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA has a class for it and Apple's GPUs only words. The class goes by name, so that torch is not imported."""
    return type(error).__name__ == "OutOfMemoryError" or "out of memory" in str(error)


@contextmanager
def exit_with_message() -> Iterator[None]:
    """End a command with one line, not a traceback, when the fault is not the program's."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # reports name users' files, whatever the console can show
    try:
        yield
    except (IVCoTError, OSError) as error:
        sys.exit(f"error: {error}")
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"error: {error}\n{_LESS_MEMORY}")
    except KeyboardInterrupt:
        sys.exit(130)
