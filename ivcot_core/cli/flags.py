"""The flags that several commands share, the trainer's among them."""

import argparse
from pathlib import Path

MODELS_DIR_HELP = (
    "where models are kept; repeat it to search several folders, of which the first takes downloads "
    "(default: $IVCOT_MODELS, ComfyUI's models/ivcot if this pack is in its custom_nodes, or ~/.cache/ivcot)"
)


def add_models_dir(command: argparse.ArgumentParser) -> None:
    """The flag's value, a list of folders or None, suits every `models_dir` parameter and `Store.at`."""
    command.add_argument("--models-dir", action="append", type=Path, metavar="DIR", help=MODELS_DIR_HELP)


def add_runtime_flags(command: argparse.ArgumentParser) -> None:
    """Where a model runs, and in what precision."""
    add = command.add_argument
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--dtype", choices=("float32", "bfloat16"), help="default: bfloat16 on devices that have it, otherwise float32")
    add("--fp8", action="store_true", help="keep most weights in 8 bits: half the memory, slightly different results")
    add("--int8", action="store_true", help="also multiply in 8 bits, which is faster on CPUs with AVX-512 VNNI")
    add("--offload", action="store_true", help="keep idle weights in host memory, for small cards; slower")
