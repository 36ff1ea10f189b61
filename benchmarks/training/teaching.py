"""Teaching at full size: its hours and memory, computed from the real shapes.

Memory is counted as in `memory`. Hours are the operations of all matrix products and convolutions, at 40% of each
card's peak in bfloat16. The judge and PiDiNet are left out.
"""

from pathlib import Path

import torch

from harness.full_size import describe_release
from harness.random_model import empty_network
from ivcot_core.limits import DEFAULT_STEPS
from train.engine.settings import Stage1, Stage2
from train.teaching.recipe import (
    BATCH_SIZE,
    Workload,
    spare_gigabytes,
    stage_2_settings,
    stage_settings,
)
from train.teaching.settings import TeachSettings

from ..operations import picture_operations
from .memory import shapes_of, training_cost

# GB on each card, the number of cards, and each one's peak TFLOP/s.
_MACHINES = {"RTX 3060, 12 GB": (12.9, 1, 25), "RTX 4090, 24 GB": (25.4, 1, 165), "Eight A800s": (85, 8, 312)}
_SUSTAINED = 0.4
_DEFAULTS = TeachSettings(model="", out=Path("plans.safetensors"))


def main() -> None:
    print("| Model | Cards | Samples in a pass | Stage 1, GB | Stage 2, GB | Hours |\n|---|---|---|---:|---:|---:|")
    for name in ("openuni-b-512", "openuni-l-1024"):
        description = shapes_of(name)
        load = Workload.of(_DEFAULTS, describe_release(name), judged=True)
        picture = picture_operations(description, description.size)
        drawing = 2 * DEFAULT_STEPS * picture.evaluation + picture.decoding
        encoding = 2 * picture.encoding  # of the picture and its sketch
        for cards, (gigabytes, count, peak) in _MACHINES.items():
            spare = spare_gigabytes(empty_network(description).bfloat16(), gigabytes, torch.bfloat16)
            shared = {"model": "", "data": Path(), "out": Path(), **stage_settings(_DEFAULTS, description, spare)}
            size = min(shared["micro_batch_size"], BATCH_SIZE // count)
            first = training_cost(description, Stage1(**shared), size)
            second = training_cost(
                description, Stage2(**shared, **stage_2_settings(_DEFAULTS, description)), size, True
            )
            operations = load.rounds * load.pictures * (drawing + encoding) + 3 * load.report_prompts * drawing
            steps = load.stage_1_steps * first.operations + load.rounds * load.stage_2_steps * second.operations
            hours = (operations + steps * BATCH_SIZE / size) / (count * _SUSTAINED * peak * 1e12) / 3600
            passes = f"{size}{', checkpointed' * shared['checkpointing']}"
            print(f"| {name} | {cards} | {passes} | {first.gigabytes:.1f} | {second.gigabytes:.1f} | {hours:.2g} |")


if __name__ == "__main__":
    main()
