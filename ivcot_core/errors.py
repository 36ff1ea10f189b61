"""The one exception for problems that the user can fix, and how commands report it."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LESS_MEMORY = (
    "Use --offload, --fp8, or a smaller batch or size; in training, --micro-batch-size 1 and --checkpointing."
)


class IVCoTError(ValueError):
    """Bad input. The message names the cause, and ends with a sentence that says what to do.

    ComfyUI's page shows that sentence first. A list, such as of missing files, follows on lines of its own.
    """


def is_out_of_memory(error: BaseException) -> bool:
    """Python and CUDA have a class for it. PyTorch on a CPU and on Apple's GPUs has only words."""
    words = ("out of memory", "DefaultCPUAllocator", "Cannot allocate memory", "bad_alloc", "bad allocation")
    return type(error).__name__.endswith("MemoryError") or any(word in str(error) for word in words)


@contextmanager
def exit_with_message(less_memory: str = _LESS_MEMORY) -> Iterator[None]:
    """End a command with one line, not a traceback, when the fault is not the program's."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # reports name users' files, whatever the console can show
    try:
        yield
    except (IVCoTError, OSError) as error:
        sys.exit(f"error: {error}")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"error: Out of memory. {error}\n{less_memory}")
    except KeyboardInterrupt:
        sys.exit(130)
