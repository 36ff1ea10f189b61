"""Joining the processes that `accelerate launch`, `torchrun` or `srun` started."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ivcot_core.errors import IVCoTError

from .records import WAIT, exclusive

if TYPE_CHECKING:
    from accelerate import Accelerator

# The others wait while one process downloads, saves 20 GB or finishes its share of the pictures.
_PATIENCE = timedelta(hours=12)
_PORTS = range(20000, 30000)  # below those that Linux hands out to outgoing connections


def _first_host(hosts: str) -> str:
    """Of a list such as `gpu[07-09,12],spare3`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).partition(",")[0]


def _srun_tasks(environment: Mapping[str, str]) -> int:
    """How many times `srun` has started this command. Under `srun --pty`, only one task reads what is typed."""
    return 1 if "SLURM_PTY_PORT" in environment else int(environment.get("SLURM_STEP_NUM_TASKS", 1))


def srun_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What `torch.distributed` needs and `environment` lacks. A launcher's worker or a lone task needs nothing."""
    if _srun_tasks(environment) == 1 or "LOCAL_RANK" in environment or environment.get("WORLD_SIZE") == "1":
        return {}
    step = 100 * int(environment["SLURM_JOB_ID"]) + int(environment["SLURM_STEP_ID"])
    variables = {
        "RANK": environment["SLURM_PROCID"],
        "LOCAL_RANK": environment["SLURM_LOCALID"],
        "WORLD_SIZE": str(_srun_tasks(environment)),
        "MASTER_ADDR": _first_host(environment["SLURM_STEP_NODELIST"]),
        "MASTER_PORT": str(_PORTS[step % len(_PORTS)]),  # jobs and steps may share a machine
    }
    return {name: value for name, value in variables.items() if name not in environment}


def require_one_process() -> None:
    """For a command that cannot share its work, which each process would repeat."""
    launched = {**os.environ, **srun_variables(os.environ)}
    if "LOCAL_RANK" in launched and (count := launched.get("WORLD_SIZE", "1")) != "1":
        raise IVCoTError(f"This command works in one process, and {count} were started. Run it as one task.")


def _remedy(accelerator: "Accelerator") -> str:
    """For a folder that is in use, perhaps by a sibling task whose launcher began a group of its own."""
    launchers = int(os.environ.get("GROUP_WORLD_SIZE", accelerator.num_processes))
    if _srun_tasks(os.environ) > launchers:
        return "Each task of this srun began a run of its own. Let srun start `python -m ...` itself, with no launcher."
    return WAIT


@contextmanager
def process_group(out: Path, trackers: Sequence[str] = ()) -> Iterator["Accelerator"]:
    """The main process holds `out` against other commands."""
    # Imported late, as commands that need no model import this module too.
    from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
    from accelerate.utils import gather_object

    from ivcot_core.runtime.devices import default_device

    os.environ.update(from_slurm := srun_variables(os.environ))
    accelerator = Accelerator(
        cpu=default_device().type == "cpu",
        mixed_precision="no",  # the loop casts for itself, the same way with and without sharding
        log_with=list(trackers) or None,
        project_dir=out / "logs",
        kwargs_handlers=[
            InitProcessGroupKwargs(timeout=_PATIENCE),
            DistributedDataParallelKwargs(gradient_as_bucket_view=True),
        ],
    )
    if from_slurm and len(set(gather_object([out]))) > 1:
        raise IVCoTError(
            "The tasks of one srun work together, and these have different --out folders. For separate runs, give "
            "each its own srun, or set WORLD_SIZE=1."
        )
    try:
        with exclusive(out, _remedy(accelerator)) if accelerator.is_main_process else nullcontext():
            yield accelerator
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    accelerator.wait_for_everyone()
    accelerator.state.destroy_process_group()
