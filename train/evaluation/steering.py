"""Finding the steering that makes a model's swaps work."""

from dataclasses import replace
from pathlib import Path

from ivcot_core import IVCoT
from ivcot_core.files import refuse_existing
from ivcot_core.loading.checkpoint import write_checkpoint
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Location, Store
from ivcot_core.model.config import NEUTRAL, Steering

from .swaps import SwapTrial, swap_rate

# Of equally good ones the first wins, so the paper's method leads, and guidance, which costs time, comes last.
_CANDIDATES = [Steering(weight, guidance) for guidance in (0.0, 0.3, 1.0) for weight in (1.0, 1.5, 3.0)]


def store_steering(model: IVCoT, trials: list[SwapTrial], source: Location, out: Path, store: Store) -> None:
    """Try each candidate, and write a copy of `source`, in its own precision, that has the best as Swap's default.

    Steering stays neutral unless the best wins beyond the two intervals.
    """
    rates = {}
    for steering in _CANDIDATES:
        rate = swap_rate(model, trials, structure_weight=steering.weight, structure_guidance=steering.guidance)
        print(f"weight {steering.weight}, guidance {steering.guidance}: {rate}", flush=True)
        rates[steering] = rate
    best = max(_CANDIDATES, key=lambda steering: rates[steering].passed)
    best = best if rates[best].interval[0] > rates[NEUTRAL].interval[1] else NEUTRAL
    network = load_network(source, store)
    refuse_existing(out, "delete it")  # it may have appeared meanwhile
    write_checkpoint(
        out, replace(network.description, swap_steering=best), network.tokenizer.serialized, network.state_dict()
    )
    print(f"Wrote {out} with weight {best.weight} and guidance {best.guidance}.")
