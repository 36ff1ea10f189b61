"""Telling what a file of weights is from its content, whatever it is named."""

from pathlib import Path

from ..errors import IVCoTError
from .catalog import RELEASES, Release
from .weights import Weights, read_metadata, read_pickle

PART_FOLDERS = ("InternVL3", "Sana", "dc-ae")
FIRST_MLP = "connector.layers.0.mlp.fc1.weight"
_PICKLE_STARTS = (b"PK", b"\x80")
_PICKLE_BYTES = 1 << 21  # either of PyTorch's formats has the tensors' names ahead of their values


def may_be_a_generator(path: Path) -> bool:
    """Only its start is read. A damaged file may be one, and loading it says what is wrong."""
    try:
        if path.suffix.lower() == ".pth":
            with path.open("rb") as file:
                start = file.read(_PICKLE_BYTES)
            return b"meta_queries" in start or not start.startswith(_PICKLE_STARTS)
        return path.suffix.lower() == ".safetensors" and {"ivcot_format", "description"} <= read_metadata(path).keys()
    except (IVCoTError, OSError):
        return True


def read_trained(path: Path) -> Weights:
    """The weights of an OpenUni .pth, less any copy of the frozen parts."""
    trained = {name: w for name, w in read_pickle(path).items() if not name.startswith(("lmm.", "vae."))}
    if any(name not in trained or trained[name].ndim != 2 for name in ("meta_queries", FIRST_MLP)):
        raise IVCoTError(f"{path} is not an OpenUni checkpoint: it has no meta_queries or no connector.")
    return trained


def release_of(path: Path) -> Release:
    """The release that a .pth descends from. Where its shapes do not tell, its name must."""
    if released := [release for release in RELEASES.values() if path.name.startswith(release.stem)]:
        return released[0]
    trained = read_trained(path)
    fitting = [name for name, release in RELEASES.items() if _fits(trained, release)]
    named = [name for name in fitting or RELEASES if name in path.name.lower()]
    if len(chosen := named or fitting) == 1:
        return RELEASES[chosen[0]]
    if fitting:
        raise IVCoTError(
            f"{path} holds no Sana, so its shapes do not tell whether it was trained from {' or '.join(fitting)}. "
            f"Say which by putting that in the file's name, as in {path.stem}.{fitting[-1]}.pth."
        )
    raise IVCoTError(
        f"{path} has the shapes of none of {', '.join(RELEASES)}. Put the one that it was trained from in the file's "
        f"name, or put its own parts beside it, in folders named {', '.join(PART_FOLDERS)}."
    )


def _fits(trained: Weights, release: Release) -> bool:
    if trained["meta_queries"].shape[1] != release.mllm_width:
        return False
    if (table := trained.get("transformer.scale_shift_table")) is None:
        return True
    has_qk_norm = "transformer.transformer_blocks.0.attn1.norm_q.weight" in trained
    return table.shape[1:] == (release.sana_width,) and has_qk_norm == release.qk_norm
