"""The miniature reasoner: a small LaViDa, trained from nothing and written in the published layout."""

import json
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from random import Random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import nn
from tqdm import trange

from ivcot_core.loading.weights import read_safetensors, write_safetensors
from ivcot_core.model.config import Config
from ivcot_core.reasoning.models import chat
from ivcot_core.reasoning.models.lavida import Lavida
from ivcot_core.reasoning.models.layout import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, published_name
from ivcot_core.reasoning.models.network import DEFAULTS_KEY

from ..shapes.questions import DECLINE
from ..shapes.scenes import SIZE
from ..shapes.sights import DOUBTS, STRANGE_SHAPE, Sight
from ..shapes.wordings import NUMBERS, VOCABULARY
from .language_model import train_language_model
from .pages import random_page
from .vision_tower import PATCH, train_tower

_SPECIAL = [chat.START, chat.END_OF_TEXT, chat.MASK, chat.HEADER_START, chat.HEADER_END, chat.END_OF_TURN]
_TOWER = {"patch": PATCH, "width": 96, "hidden": 192, "layers": 6}
_CONFIG: Config = {
    "architectures": ["LlavaLladaForMaskedDiffusion"],
    "d_model": 96,
    "mlp_hidden_size": 256,
    "n_layers": 4,
    "n_heads": 4,
    "max_sequence_length": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "eos_token_id": _SPECIAL.index(chat.END_OF_TEXT),
    "mask_token_id": _SPECIAL.index(chat.MASK),
    "image_grid_pinpoints": [[SIZE, SIZE]],
    "image_aspect_ratio": "crop_margins",
    "tower_heads": 4,
    "decline": DECLINE,
    DEFAULTS_KEY: {"system": "", "think": "{question}", "vocabulary": asdict(VOCABULARY)},
}


@dataclass(frozen=True)
class ReasonerEffort:
    tower_pages: int = 200000
    tower_steps: int = 26000
    language_pages: int = 80000
    language_steps: int = 12000
    list_steps: int = 2200

    def scaled(self, share: float) -> "ReasonerEffort":
        return ReasonerEffort(*(max(1, round(amount * share)) for amount in astuple(self)))


def _train_tokenizer() -> Tokenizer:
    """A byte-level BPE in which every word of the language is one token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    phrases = [*(phrase for slot in VOCABULARY.slots.values() for phrase in slot), *DOUBTS, *NUMBERS, DECLINE]
    texts = [f"{phrase} {phrase}" for phrase in (*phrases, "yes", "no", "none")]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*texts, "I see. Answer:", "user", "assistant", "\n\n"], trainer)
    return tokenizer


def _pages(count: int, rng: Random) -> list[Sight]:
    return [random_page(rng) for _ in trange(count, desc="pages", mininterval=5)]


def _balanced(pages: list[Sight]) -> list[Sight]:
    """Unknown shapes count twice, so that a doubtful one is declined. Other doubts are easy, and half of them go."""
    kept = [page for number, page in enumerate(pages) if number % 2 == 0 or page.doubt in (None, STRANGE_SHAPE)]
    return kept + [page for page in pages if page.doubt == STRANGE_SHAPE]


def _practise_lists(network: Lavida, pages: list[Sight], steps: int) -> None:
    """Answers such as "blue and red" are rare, so a last phase dwells on mixed pages, with weights as stored."""
    mixed = [page for number, page in enumerate(pages) if number % 4 == 0 or (len(page.groups) > 2 and not page.doubt)]
    torch.manual_seed(0)
    train_language_model(network.bfloat16().float(), mixed, steps, Random(8), lists=True)


def build_reasoner(work: Path, effort: ReasonerEffort) -> Path:
    """Each phase leaves its result in `work`, and is passed over if that is already there."""
    tower_file, result = work / "tower.safetensors", work / "reasoner"
    if (result / WEIGHTS_FILE).exists():
        return result
    tokenizer = _train_tokenizer()
    config = _CONFIG | {"vocab_size": tokenizer.get_vocab_size()}
    torch.manual_seed(0)
    network = Lavida(config, chat.Chat(tokenizer.to_str().encode(), config), **_TOWER)
    vision = nn.ModuleList([network.tower, network.projector])
    if not tower_file.exists():
        train_tower(network, _pages(effort.tower_pages, Random(3)), effort.tower_steps, Random(5))
        write_safetensors(tower_file, vision.state_dict())
    vision.load_state_dict(read_safetensors(tower_file)[0])
    torch.manual_seed(0)
    # The tower has not seen these, so it errs on them as it will in use.
    pages = _balanced(_pages(effort.language_pages, Random(7)))
    train_language_model(network, pages, effort.language_steps, Random(6))
    _practise_lists(network, pages, effort.list_steps)
    result.mkdir(exist_ok=True)
    (result / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")
    (result / TOKENIZER_FILE).write_text(tokenizer.to_str(), encoding="utf-8")
    weights = {published_name(name): weight for name, weight in network.bfloat16().state_dict().items()}
    write_safetensors(result / WEIGHTS_FILE, weights, {"format": "pt"})
    return result
