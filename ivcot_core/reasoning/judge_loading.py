"""From a hub id or a folder to an image-text-to-text model of transformers and its processor."""

import shutil
from tempfile import TemporaryDirectory

import torch
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoProcessor,
    PreTrainedModel,
    ProcessorMixin,
)

from ..errors import IVCoTError
from ..loading.sources import Source
from ..loading.weights import read_shards

_CONFIG, _WEIGHTS, _TOKENIZER, _TOKENIZER_CONFIG = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
)
_PROCESSOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")
_TOKENIZER_PARTS = ("vocab.json", "vocab.txt", "merges.txt", "tokenizer.model", "added_tokens.json")
# The tokenizer's config is fetched last, so that its presence shows that the others have arrived.
_PROCESSOR_FILES = (
    *_PROCESSOR_CONFIGS,
    "video_preprocessor_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "special_tokens_map.json",
    *_TOKENIZER_PARTS,
    _TOKENIZER,
    _TOKENIZER_CONFIG,
)


def _processor_files(source: Source) -> list[str]:
    """Models differ in which files they have. The hub is asked only until they are on this computer."""
    beside = Source(source.file(_CONFIG).parent).existing(_PROCESSOR_FILES)  # a whole set is never mixed with another
    local = [name for name in _PROCESSOR_FILES if source.find(name)]
    whole = (names for names in (beside, local) if _TOKENIZER_CONFIG in names and set(names) & set(_PROCESSOR_CONFIGS))
    names = next(whole, None) or source.existing(_PROCESSOR_FILES)
    return [name for name in names if name not in _TOKENIZER_PARTS or _TOKENIZER not in names]


def _model_class(source: Source) -> type[PreTrainedModel]:
    kind = str(source.config(_CONFIG).get("model_type"))
    if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise IVCoTError(
            f"{source.hub_id or source.folder} cannot judge: the installed transformers has no image-text-to-text "
            f"model of type {kind!r}, and a model's own code is never run. Choose another, or update transformers."
        )
    return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[CONFIG_MAPPING[kind]]


def missing_bytes(source: Source) -> int:
    """What `load_model` would still download. The config is fetched, to refuse a model of another kind at once."""
    _model_class(source)
    return source.missing_bytes(_processor_files(source)) + source.missing_weight_bytes(_WEIGHTS)


def load_model(source: Source, dtype: torch.dtype) -> tuple[PreTrainedModel, ProcessorMixin]:
    name, model_class = source.hub_id or source.folder, _model_class(source)
    # The files may lie in several models folders and in the hub's cache, while transformers reads one folder.
    with TemporaryDirectory() as folder:
        for file in (_CONFIG, *_processor_files(source)):
            shutil.copyfile(source.file(file), f"{folder}/{file}")
        try:
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            raise IVCoTError(f"transformers cannot read the processor of {name}: {error}") from error
    if not isinstance(processor, ProcessorMixin):
        raise IVCoTError(f"{name} has no processor for pictures and text. It needs {_PROCESSOR_CONFIGS[0]}.")
    model, loaded = model_class.from_pretrained(
        None,
        config=config,
        state_dict=read_shards(source.weight_files(_WEIGHTS)),
        dtype=dtype,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # they are refused below, by name
    )
    if faulty := sorted(map(str, (*loaded["missing_keys"], *loaded["mismatched_keys"]))):
        raise IVCoTError(f"{len(faulty)} weights of {name} are missing or of the wrong shape, such as {faulty[0]}.")
    return model.requires_grad_(False).eval(), processor
