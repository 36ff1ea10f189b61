"""Telling a judge from a reasoner, without loading either."""

from pathlib import Path

from ..loading.catalog import REASONER_NAMES
from ..loading.sources import Location, Store, is_hub_id
from ..model.config import Config


def describes_reasoner(config: Config) -> bool:
    return "mask_token_id" in config


def describes_judge(config: Config) -> bool:
    """A model of pictures and text that needs no code of its own. Loading it tells for certain."""
    return "vision_config" in config and not {"auto_map", "llm_config"} & config.keys()


def is_judge(model: Location, store: Store) -> bool:
    """Any folder or hub id that holds no reasoner is tried as a judge."""
    if model in REASONER_NAMES or not (Path(model).is_dir() or is_hub_id(str(model))):
        return False
    return not describes_reasoner(store.open(model).config("config.json"))
