"""Keeping this computer's folders and the user's tokens out of what is published."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from huggingface_hub import get_token

from ivcot_core.loading.sources import is_hub_id
from ivcot_core.model.config import Description, Training

_TOKEN = re.compile(r"hf_[A-Za-z0-9]{20,}|(?<=://)[^\s/@]+(?=@)")
# The folders of a path within a sentence. They begin at a root, a drive, a network share, `~` or `..`.
_FOLDERS = re.compile(r"(?<![\w/\\:<.)])(?:[A-Za-z]:[\\/]+|\\\\|(?:~\w*|\.\.?)?/)(?:[^\s/\\<>|]+[\\/]+)+|(?<!\S)~/")


def public_description(description: Description) -> Description:
    """Each path in the record of training is cut to its last name."""
    runs = tuple(Training(_public(run.settings), _public(run.data)) for run in description.provenance.runs)
    provenance = replace(description.provenance, runs=runs)
    return replace(description, sketch=_public(description.sketch), provenance=provenance)


def public_text(text: str, description: Description, model: Path) -> str:
    """A path's spaces look like a sentence's, so the folders that are known to be in play are taken out first."""
    recorded = [value for run in description.provenance.runs for value in _strings(run.settings) if _is_path(value)]
    for path in recorded:
        text = text.replace(path, PureWindowsPath(path).name)
    for folder in (*model.absolute().parents, Path.cwd(), Path.home()):
        if " " in str(folder):
            text = text.replace(str(folder), "~")
    return _without_tokens(_FOLDERS.sub("", text))


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _public(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    if isinstance(value, str):  # a Windows path splits at either kind of slash
        return _without_tokens(PureWindowsPath(value).name if _is_path(value) else value)
    return value


def _strings(settings: dict[str, Any]) -> Iterator[str]:
    return (value for value in settings.values() if isinstance(value, str))


def _is_path(text: str) -> bool:
    return ("/" in text or "\\" in text) and (not is_hub_id(text) or os.path.exists(text))


def _without_tokens(text: str) -> str:
    if own := get_token():
        text = text.replace(own, "REMOVED")
    return _TOKEN.sub("REMOVED", text)
