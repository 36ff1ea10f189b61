"""Reading OpenUni's .pth files, which hold the trained weights and nothing about the model around them."""

from pathlib import Path

from ..model.config import Config, Description, Provenance
from ..model.network import Network
from .catalog import openuni_licences
from .frozen import TOKENIZER_FILE, diffusers_config, read_language_model, read_vae
from .recognition import FIRST_MLP, read_trained
from .sources import Source
from .weights import Weights, prefixed, read_shards

_CONNECTOR_HEAD_WIDTH = 64  # stored nowhere; true of every released model
_SANA_CONFIG, _SCHEDULER_CONFIG = "transformer/config.json", "scheduler/scheduler_config.json"
_SANA_FILE = "transformer/diffusion_pytorch_model.safetensors"


def read_openuni(path: Path, mllm: Source, sana: Source, vae: Source) -> Network:
    trained = read_trained(path)
    queries = trained.pop("meta_queries")
    transformer = diffusers_config(sana, _SANA_CONFIG, "SanaTransformer2DModel")
    if _lacks_sana(trained):
        trained |= prefixed("transformer.", read_shards(sana.weight_files(_SANA_FILE)))
    language_model, autoencoder = read_language_model(mllm), read_vae(vae)
    description = Description(
        kind="openuni",
        structural_queries=0,
        semantic_queries=len(queries),
        language_model=language_model.part,
        connector=_connector_config(trained),
        transformer=transformer,
        vae=autoencoder.part,
        flow_shift=sana.config(_SCHEDULER_CONFIG).get("flow_shift", 3.0),
        provenance=Provenance(licences=openuni_licences(mllm.hub_id, sana.hub_id, vae.hub_id)),
    )
    weights = {
        "cascade.structural_inputs": queries.new_empty(0, queries.shape[-1]),
        "cascade.semantic_inputs": queries,
        **{("denoiser." if name.startswith("transformer.") else "cascade.") + name: w for name, w in trained.items()},
        **language_model.weights,
        **autoencoder.weights,
    }
    tokenizer = mllm.file(TOKENIZER_FILE).read_bytes()
    return Network.assemble(
        description, tokenizer, weights, f"{path.name}, {mllm.folder}, {sana.folder} and {vae.folder}"
    )


def sana_bytes(sana: Source, pth: Path | None) -> int:
    """What is still to be downloaded of Sana. A .pth that is not here yet is a fine-tuned one, which holds Sana."""
    weights = sana.missing_weight_bytes(_SANA_FILE) if pth and _lacks_sana(read_trained(pth)) else 0
    return weights + sana.missing_bytes([_SANA_CONFIG, _SCHEDULER_CONFIG])


def _lacks_sana(trained: Weights) -> bool:
    """The pre-trained files leave Sana as it was."""
    return not any(name.startswith("transformer.") for name in trained)


def _connector_config(trained: Weights) -> Config:
    inner, width = trained[FIRST_MLP].shape
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": len({name.split(".")[2] for name in trained if name.startswith("connector.layers.")}),
        "num_attention_heads": width // _CONNECTOR_HEAD_WIDTH,
    }
