"""GenEval's prompt records and folder layout."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from ivcot_core.errors import IVCoTError
from ivcot_core.files import atomic_write

from ...data.tables import Record, json_records
from ..picture_sets import Prompt
from .colours import Colour

GENEVAL = "geneval"
# The tasks in the order of table 1, each with its number of prompts.
TASKS = {"single_object": 80, "two_object": 99, "counting": 80, "colors": 94, "position": 100, "color_attr": 100}
Relation = Literal["left of", "right of", "above", "below"]


class Objects(BaseModel):
    name: str = Field(alias="class", pattern=r"^\S(.*\S)?$")  # the official scorer would never find " cat"
    count: PositiveInt = Field(strict=True)
    color: Colour | None = None
    position: tuple[Relation, NonNegativeInt] | None = None  # to the `include` entry with this index


class Request(BaseModel):
    tag: str
    prompt: str = Field(pattern=r"\S")
    include: list[Objects] = Field(min_length=1)
    exclude: list[Objects] = []

    @model_validator(mode="after")
    def _positions_refer_back(self) -> Self:
        if any(wanted.position and wanted.position[1] >= index for index, wanted in enumerate(self.include)):
            raise ValueError("a position must refer to an earlier entry of include")
        return self


def read_request(record: Record, place: str = "The record") -> Request:
    try:
        return Request.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "include"
        raise IVCoTError(f"{place} is not GenEval metadata ({field}: {first['msg']}).") from error


def picture_paths(index: int, pictures: int) -> list[Path]:
    return [Path(f"{index:05}", "samples", f"{number:04}.png") for number in range(pictures)]


def read_prompts(path: Path, pictures: int) -> list[Prompt]:
    prompts = [
        Prompt(place, read_request(record, place).prompt, picture_paths(index, pictures), record)
        for index, (place, record) in enumerate(json_records(path))
    ]
    if not prompts:
        raise IVCoTError(f"{path} holds no prompts. Give GenEval's evaluation_metadata.jsonl.")
    return prompts


def write_metadata(out: Path, prompts: Sequence[Prompt]) -> None:
    for prompt in prompts:
        path = out / prompt.pictures[0].parents[1] / "metadata.jsonl"
        if not path.exists():
            with atomic_write(path) as partial:
                partial.write_text(json.dumps(prompt.entry))
