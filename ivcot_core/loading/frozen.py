"""Reading the two parts that training never changes from their published layouts: InternVL3 and DC-AE."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..errors import IVCoTError
from ..model.config import Config, FrozenPart
from .catalog import DC_AE, DC_AE_1_0_SHA256, PUBLISHED
from .hashes import remembered_sha256
from .sources import Source
from .weights import Weights, prefixed, read_shards

# Where each part sits in a model, and so in a checkpoint that embeds it.
LANGUAGE_MODEL = "cascade.language_model."
VAE = "vae."
TOKENIZER_FILE = "tokenizer.json"
_LANGUAGE_MODEL_FILE, _VAE_FILE = "model.safetensors", "diffusion_pytorch_model.safetensors"


@dataclass(frozen=True)
class LoadedPart:
    part: FrozenPart
    weights: Weights


def public_fields(config: Config) -> Config:
    """Fields that start with an underscore are library bookkeeping, and may hold someone's paths."""
    return {key: value for key, value in config.items() if not key.startswith("_")}


def diffusers_config(source: Source, name: str, class_name: str) -> Config:
    config = source.config(name)
    if config.get("_class_name") != class_name:
        raise IVCoTError(f"{source.file(name)} describes {config.get('_class_name')}, where {class_name} is needed.")
    return public_fields(config)


def read_language_model(source: Source) -> LoadedPart:
    """InternVL3's Qwen2, without the vision tower or the output head."""
    config = source.config("config.json").get("llm_config")
    if not isinstance(config, dict) or config.get("model_type") != "qwen2":
        raise IVCoTError(
            f"{source.file('config.json')} does not describe InternVL3 with a Qwen2 language model. "
            "Use OpenGVLab/InternVL3-1B or InternVL3-2B, not their -hf conversions."
        )
    files = source.weight_files(_LANGUAGE_MODEL_FILE)
    weights = prefixed(LANGUAGE_MODEL, read_shards(files, "language_model.model."))
    return LoadedPart(_describe(source, public_fields(config), files), weights)


def read_vae(source: Source) -> LoadedPart:
    config = diffusers_config(source, "config.json", "AutoencoderDC")
    files = source.weight_files(_VAE_FILE)
    weights = prefixed(VAE, read_shards(files))
    part = _describe(source, config, files)
    if part.fingerprint == DC_AE_1_0_SHA256:
        raise IVCoTError(f"{files[0]} is DC-AE 1.0, but OpenUni was trained with 1.1. Use {DC_AE}.")
    return LoadedPart(part, weights)


def language_model_bytes(source: Source) -> int:
    """What is still to be downloaded."""
    return source.missing_bytes(["config.json", TOKENIZER_FILE]) + source.missing_weight_bytes(_LANGUAGE_MODEL_FILE)


def vae_bytes(source: Source) -> int:
    """What is still to be downloaded."""
    return source.missing_bytes(["config.json"]) + source.missing_weight_bytes(_VAE_FILE)


def _describe(source: Source, config: Config, files: list[Path]) -> FrozenPart:
    hashes = [remembered_sha256(file) for file in files]
    fingerprint = hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    # A wrong part of another size is caught by its shapes. One of the same size needs the hash.
    published = PUBLISHED.get(source.hub_id or "")
    if published and files[0].stat().st_size == published.size and fingerprint != published.sha256:
        raise IVCoTError(
            f"{files[0]} has the size of {source.hub_id} but other weights: it is damaged or another version. "
            "Move it away, and the right file will be downloaded."
        )
    if published and fingerprint != published.sha256:  # a converted copy, which the hub cannot supply elsewhere
        return FrozenPart(config, fingerprint)
    return FrozenPart(config, fingerprint, source.hub_id, source.revision)
