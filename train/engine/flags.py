"""A command's flags and its TOML file's keys, both made from the fields of one pydantic class."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args, get_origin

import tyro
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from ivcot_core.errors import IVCoTError
from ivcot_core.files import read_text

CONFIGS = Path(__file__).parent.with_name("configs")

_Settings = TypeVar("_Settings", bound=BaseModel)


def _command(kind: type[BaseModel]) -> str:
    """`Stage1` belongs to train.stage1, and `PrepareSettings` to train.prepare."""
    return f"train.{kind.__name__.lower().removesuffix('settings')}"


def _flag(name: str, field: FieldInfo) -> Any:
    """Values stay text, so that pydantic converts them and names a mistake as it does for a file."""
    default = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    hint = "(required)" if field.is_required() else "" if default in (None, "") else f"(default: {default})"
    metavar = "N" if {int, float} & {field.annotation, *get_args(field.annotation)} else name.upper()
    parsed_as: Any = str
    if get_origin(field.annotation) is tuple:
        parsed_as, metavar = tuple[str, ...], "[NAME ...]"
    elif get_origin(field.annotation) is Literal or field.annotation in (bool, bool | None):
        parsed_as, metavar = bool if field.annotation == bool | None else field.annotation, ""
    argument = tyro.conf.arg(help=field.description or "", help_behavior_hint=hint, metavar=metavar or None)
    return Annotated[parsed_as, argument, *field.metadata]  # a field's own tyro.conf markers come last, and so win


def _at_home(value: Any) -> Any:
    """No shell expands the ~ of a path in a file or in --out=~/run."""
    if isinstance(value, list | tuple):
        return list(map(_at_home, value))
    return os.path.expanduser(value) if isinstance(value, str) else value


def _read_toml(name: str) -> dict[str, Any]:
    shipped = CONFIGS / f"{name}.toml"
    path = shipped if shipped.is_file() and not Path(name).exists() else Path(_at_home(name))
    try:
        return {key.replace("-", "_"): value for key, value in tomllib.loads(read_text(path)).items()}
    except tomllib.TOMLDecodeError as error:
        raise IVCoTError(f"{path} is not valid TOML: {error}.") from error


def _given_flags(kind: type[BaseModel], argv: Sequence[str] | None) -> dict[str, Any]:
    """Only the flags that were typed, since the rest must not override the file."""
    fitting = [path.stem for path in CONFIGS.glob("*.toml") if _read_toml(str(path)).keys() <= kind.model_fields.keys()]
    sources = ", or ".join(["a TOML file of these settings", *sorted(fitting)])
    config = tyro.conf.arg(metavar="FILE", help=f"{sources}; flags override it", help_behavior_hint="")
    fields = {"config": Annotated[str, config]} | {name: _flag(name, f) for name, f in kind.model_fields.items()}
    flags = TypedDict("flags", fields, total=False)  # type: ignore[misc]
    # A flag that may be repeated needs an empty start to append to.
    repeated = {name: () for name, field in kind.model_fields.items() if tyro.conf.UseAppendAction in field.metadata}
    given = tyro.cli(flags, prog=f"python -m {_command(kind)}", description=kind.__doc__, args=argv, default=repeated)
    return {name: value for name, value in dict(given).items() if value or name not in repeated}


def validated(kind: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    """The settings, or an IVCoTError that names every fault in one line."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        phrases = {"extra_forbidden": f"is not a setting of {_command(kind)}", "missing": "is required"}
        faults = [
            f"{fault['loc'][0]} " + phrases.get(fault["type"], f"is {fault['input']!r}: {fault['msg'].lower()}")
            if fault["loc"]
            else fault["msg"].removeprefix("Value error, ").rstrip(".")  # a rule about several settings
            for fault in error.errors()
        ]
        raise IVCoTError(f"{'; '.join(faults)}. --help lists the settings.") from error


def parse_settings(kind: type[_Settings], argv: Sequence[str] | None) -> _Settings:
    flags = _given_flags(kind, argv)
    from_file = _read_toml(flags.pop("config")) if "config" in flags else {}
    if "epochs" in flags:  # the two give a run's length, and steps would win
        from_file.pop("steps", None)
    values = from_file | flags
    paths = [name for name, field in kind.model_fields.items() if field.annotation in (Path, Path | None)]
    if empty := [name for name in paths if values.get(name) == ""]:  # which would mean the working folder
        raise IVCoTError(f"{empty[0]} is empty. Give it a value, or leave it out.")
    return validated(kind, {name: _at_home(value) for name, value in values.items()})
