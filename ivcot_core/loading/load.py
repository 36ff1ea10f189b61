"""From what a user calls a model to its network, with the weights still in their stored precision."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import IVCoTError
from ..model.network import Network
from .add_on import AddOn
from .checkpoint import read_checkpoint
from .download_size import missing_files
from .locate import ModelFile, base_candidates, locate, openuni_parts
from .openuni import read_openuni
from .sources import Location, Store, UnreachableError
from .weights import Weights


@dataclass(frozen=True)
class StoredModel:
    """A whole model and its file, with the add-on that is to be applied to it, if there is one."""

    base: Network
    base_file: ModelFile
    add_on: AddOn | None = None


def load_network(model: Location, store: Store, dtype: torch.dtype | None = None) -> Network:
    """`model` is a known name, a checkpoint or OpenUni file, a finished run's folder, or a hub id.

    Give the `dtype` that the network will be cast to, if it is known: an add-on then takes less memory to apply.
    """
    stored = open_model(model, store)
    return stored.add_on.applied_to(stored.base, dtype) if stored.add_on else stored.base


def open_model(model: Location, store: Store) -> StoredModel:
    """Like `load_network`, but an add-on is kept apart from its base."""
    content = _read(file := locate(model, store), store)
    return _with_base(content, file.fetch(), store) if isinstance(content, AddOn) else StoredModel(content, file)


def unrounded(weights: Weights, read: Callable[[], Network]) -> Weights:
    """Each weight as `read` finds it stored, unless its file has gone or no longer holds what was loaded."""
    try:
        stored = read().state_dict()
    except (IVCoTError, OSError):
        return weights
    return weights | {
        name: stored[name]
        for name, weight in weights.items()
        if name in stored and stored[name].to(weight).equal(weight)
    }


def _read(file: ModelFile, store: Store) -> Network | AddOn:
    try:
        if file.is_pth:
            return read_openuni(file.fetch(), *openuni_parts(file, store))
        return read_checkpoint(file.fetch(), store)
    except UnreachableError as error:
        if len(missing := missing_files(file.public_name or file.fetch(), store)) < 2:
            raise
        raise UnreachableError("\n  ".join([f"{error}\nAll of these are missing:", *map(str, missing)])) from error


def _with_base(add_on: AddOn, path: Path, store: Store) -> StoredModel:
    wanted, faults = add_on.base, []
    for file in base_candidates(wanted, path, store):
        try:
            found = _read(file, store)
        except IVCoTError as error:
            faults.append(str(error))
            continue
        if isinstance(found, AddOn):
            faults.append(f"{file.fetch()} is another add-on.")
        elif (fingerprint := found.fingerprint()) != wanted.fingerprint:
            faults.append(f"{file.fetch()} holds other weights (fingerprint {fingerprint}).")
        elif found.description.vae.fingerprint != add_on.description.vae.fingerprint:
            faults.append(f"{file.fetch()} comes with another VAE.")
        else:
            return StoredModel(found, file, add_on)
        if file.public_name:
            faults.append("Put the file that the add-on was trained on in its place.")
    faults = faults or [f"Put that file beside the add-on, or in {store.folders[0]}."]
    raise IVCoTError(
        f"{path} is an add-on, and needs its base, {wanted.name} (fingerprint {wanted.fingerprint}). {' '.join(faults)}"
    )
