"""From what a user calls a reasoner to its network, with the weights still in their stored precision."""

from pathlib import Path

from torch import nn

from ..errors import IVCoTError
from ..loading.catalog import DEMO, DEMO_REASONER_FOLDER, MAGVITV2, REASONER_NAMES, REASONERS
from ..loading.sources import Location, Repository, Source, Store, UnreachableError, is_hub_id
from ..loading.weights import Weights, prefixed, read_safetensors, read_shards
from ..model.construction import construct
from .models import layout
from .models.chat import Chat
from .models.magvit import Magvit
from .models.network import Network


def _open(model: Location, store: Store) -> Source:
    if model == DEMO:
        return Source(DEMO_REASONER_FOLDER)
    if isinstance(model, str) and model in REASONERS:
        return Repository(store, REASONERS[model].hub_id)
    if Path(model).is_dir() or (isinstance(model, str) and is_hub_id(model)):
        return store.open(model)
    raise IVCoTError(f"There is no reasoner {model}. Give a folder, a hub id or one of {', '.join(REASONER_NAMES)}.")


def _image_tokenizer(given: Location | None, model: Source, store: Store) -> Weights:
    """MAGVITv2's encoder: the one given, one in or beside the model's folder, or the published one."""
    near = [Source(folder / "magvitv2") for folder in (model.folder, model.folder.absolute().parent)]
    found = next((source for source in near if source.find(layout.MAGVIT_FILE)), Repository(store, MAGVITV2))
    (file,) = (found if given is None else store.open(given)).files([layout.MAGVIT_FILE])
    return prefixed(layout.MAGVIT_PREFIX, read_safetensors(file, layout.MAGVIT_PREFIX)[0])


def _build_known_good() -> None:
    """The bundled LaViDa, and the one part of MMaDA that it lacks."""
    bundled = Source(DEMO_REASONER_FOLDER)
    config, weights = bundled.config(layout.CONFIG_FILE), read_shards([bundled.file(layout.WEIGHTS_FILE)])
    layout.network_for(weights, config, Chat(bundled.file(layout.TOKENIZER_FILE).read_bytes(), config))
    Magvit(stem=32, levels=[[32], [64]], bits=1)


def _load(model: Location, source: Source, image_tokenizer: Location | None, store: Store) -> Network:
    config = source.config(layout.CONFIG_FILE)
    if "mask_token_id" not in config or "d_model" not in config:
        raise IVCoTError(f"{model} is neither MMaDA nor LaViDa: its {layout.CONFIG_FILE} is not LLaDA's.")
    tokenizer = source.file(layout.TOKENIZER_FILE).read_bytes()

    def check() -> nn.Module:
        layout.check_config(config, Chat(tokenizer, config))
        return nn.Module()

    def build() -> Network:
        return layout.network_for(weights, config, Chat(tokenizer, config))

    construct(check, config, {}, str(model), _build_known_good)  # before gigabytes are fetched
    weights = read_shards(source.weight_files(layout.WEIGHTS_FILE))
    if not layout.has_tower(weights):
        weights |= _image_tokenizer(image_tokenizer, source, store)
    return construct(build, config, weights, str(model), _build_known_good, layout.published_name)


def load_reasoner(model: Location, image_tokenizer: Location | None, store: Store) -> Network:
    """`model` is a known name, a folder or a hub id. Only MMaDA has an `image_tokenizer`."""
    source = _open(model, store)
    try:
        return _load(model, source, image_tokenizer, store)
    except UnreachableError as error:
        raise UnreachableError(
            f"{error}\n{source.folder} must hold {layout.CONFIG_FILE}, {layout.TOKENIZER_FILE}, and "
            f"{layout.WEIGHTS_FILE} or its shards with their index.\n"
            f"MMaDA also needs {Repository(store, MAGVITV2).folder / layout.MAGVIT_FILE}."
        ) from error
