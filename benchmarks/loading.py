"""Load time, peak memory and a first picture of full-size models with random weights."""

import argparse
from pathlib import Path

from ivcot_core.catalog import RELEASES
from ivcot_core.model import IVCoT
from ivcot_core.pictures import to_images

from .full_size import write_release
from .measuring import isolated, machine, peak_resident_gb, timed


def _measure(checkpoint: Path, steps: int) -> str:
    seconds: dict[str, float] = {}
    with timed(seconds, "load"):
        model = IVCoT.load(checkpoint)
    loading = peak_resident_gb()
    with timed(seconds, "encode"):
        queries = model.encode("three red circles")
    with timed(seconds, "sample"):
        latents = model.sample(queries, steps=steps)
    with timed(seconds, "decode"):
        (picture,) = to_images(model.decode(latents))
    picture.save(checkpoint.with_name("picture.png"))
    weights = sum(weight.nbytes for weight in model.network.parameters()) / 1e9
    times = " | ".join(f"{value:.1f} s" for value in seconds.values())
    return f"{picture.width} px | {times} | {weights:.1f} GB | {loading:.1f} GB | {peak_resident_gb():.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loading", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=RELEASES, default=["openuni-b-512", "openuni-l-1024"])
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/full-size"), help="keeps the files: 12 GB for both")
    arguments = parser.parse_args()
    print(machine())
    print(
        f"| Model | Size | Load | Encode | {arguments.steps} steps | Decode | Weights | Peak, loading | Peak, in all |"
    )
    print("|---" * 9 + "|")
    for name in arguments.models:
        checkpoint = isolated(write_release, name, arguments.work / name)
        print(f"| {name} | {isolated(_measure, checkpoint, arguments.steps)} |", flush=True)


if __name__ == "__main__":
    main()
