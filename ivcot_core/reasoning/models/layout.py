"""The published checkpoints' layout: what they call each weight, and the sizes that only their weights tell."""

from collections.abc import Callable, Iterator
from itertools import count, takewhile

from ...loading.weights import Weights
from ...model.config import Config
from .chat import Chat
from .lavida import Lavida, VisionOptions
from .llada import llama_config
from .magvit import Magvit
from .mmada import CODEBOOK_SIZE, Mmada, require_room_for_codes
from .network import Network

CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE = "config.json", "tokenizer.json", "model.safetensors"
MAGVIT_FILE, MAGVIT_PREFIX = "pytorch_model.safetensors", "encoder."

_TOWER = "model.vision_tower.vision_tower.vision_model"
_PARTS = {
    "backbone.llama.embed_tokens": "model.transformer.wte",
    "backbone.llama.layers": "model.transformer.blocks",
    "backbone.llama.norm": "model.transformer.ln_f",
    "backbone.head": "model.transformer.ff_out",
    "tower": _TOWER,
    "projector": "model.mm_projector",
    "image_newline": "model.image_newline",
    "magvit.": MAGVIT_PREFIX,
}
_IN_A_BLOCK = {
    "self_attn.o_proj": "attn_out",
    "self_attn.": "",
    "mlp.gate_proj": "ff_proj",
    "mlp.down_proj": "ff_out",
    "mlp.": "",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ff_norm",
}


def published_name(name: str) -> str:
    """What the published checkpoints call the weight that `Network.state_dict()` calls `name`."""
    part = next(part for part in _PARTS if name.startswith(part))
    if part == "backbone.llama.layers":
        piece = next(piece for piece in _IN_A_BLOCK if piece in name)
        name = name.replace(piece, _IN_A_BLOCK[piece])
    return _PARTS[part] + name.removeprefix(part)


def has_tower(weights: Weights) -> bool:
    """This tells LaViDa from MMaDA, which `model_type` does not do reliably."""
    return any(name.startswith(_TOWER) for name in weights)


def _numbered(weights: Weights, name: Callable[[int], str]) -> Iterator[int]:
    """The outputs of layers 0, 1, 2 and so on, for as long as there are any."""
    return (len(weights[found]) for found in takewhile(weights.__contains__, map(name, count())))


def _lavida_for(weights: Weights, config: Config, chat: Chat) -> Lavida:
    width, _, patch, _ = weights[f"{_TOWER}.embeddings.patch_embedding.weight"].shape
    hidden = list(_numbered(weights, f"{_TOWER}.encoder.layers.{{}}.mlp.fc1.weight".format))
    return Lavida(config, chat, patch, width, hidden[0], len(hidden))


def _magvit_for(weights: Weights) -> Magvit:
    def widths(level: int) -> list[int]:
        return list(_numbered(weights, f"encoder.down.{level}.block.{{}}.conv1.weight".format))

    stem, bits = (len(weights[f"encoder.{layer}.weight"]) for layer in ("conv_in", "conv_out"))
    return Magvit(stem, list(takewhile(bool, map(widths, count()))), bits)


def check_config(config: Config, chat: Chat) -> None:
    """Refuse all that can be refused without the weights."""
    vocabulary = llama_config(config).vocab_size
    if "image_grid_pinpoints" in config or "mm_vision_tower" in config:
        VisionOptions.of(config)
    else:
        require_room_for_codes(vocabulary, chat, config.get("codebook_size", CODEBOOK_SIZE))


def network_for(weights: Weights, config: Config, chat: Chat) -> Network:
    """A network of the sizes that `weights` have. MMaDA's include those of its image tokenizer."""
    return _lavida_for(weights, config, chat) if has_tower(weights) else Mmada(config, chat, _magvit_for(weights))
