"""Flags and TOML files become validated settings."""

from pathlib import Path

import pytest

from ivcot_core import IVCoTError
from train.data.settings import PrepareSettings
from train.engine.flags import parse_settings
from train.engine.settings import Stage2

PATHS = ["--model", "m", "--data", "d", "--out", "o"]
PREPARE = ["--model", "m", "--out", "o"]


def test_only_what_was_given_counts_as_set():
    settings = parse_settings(Stage2, [*PATHS, "--trackers", "--no-fsdp", "--compile", "--learning-rate=1e-3"])
    assert (settings.trackers, settings.fsdp, settings.compile, settings.learning_rate) == ((), False, True, 1e-3)
    assert settings.model_fields_set == {"model", "data", "out", "trackers", "fsdp", "compile", "learning_rate"}


def test_epochs_on_the_command_line_displace_the_steps_of_a_file(tmp_path):
    (tmp_path / "c.toml").write_text("steps = 7")
    assert parse_settings(Stage2, [*PATHS, "--config", str(tmp_path / "c.toml"), "--epochs", "2"]).steps is None


def test_names_stay_text():
    settings = parse_settings(PrepareSettings, ["a,b", "[1]", "--model", "None", "--out", "50%", "--seed", "-1"])
    assert (settings.sources, settings.model, settings.out, settings.seed) == (("a,b", "[1]"), "None", Path("50%"), -1)


def test_sources_stand_anywhere_or_in_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('sources = ["x"]')
    assert parse_settings(PrepareSettings, [*PREPARE, "a", "b"]).sources == ("a", "b")
    assert parse_settings(PrepareSettings, [*PREPARE, "--config", str(tmp_path / "c.toml")]).sources == ("x",)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "^sources is required; model is required; out is required"),
        (["a", "--model", "m", "--out", ""], "^out is empty"),
        (["a", *PREPARE, "--limit", "many"], "^limit is 'many': input should be a valid integer"),
        (["a", *PREPARE, "--sketches", "edges", "--pidinet", "p"], "^--pidinet names weights that --sketches edges"),
    ],
)
def test_a_mistake_is_one_line(argv, message):
    with pytest.raises(IVCoTError, match=message):
        parse_settings(PrepareSettings, argv)


@pytest.mark.parametrize("kind", [PrepareSettings, Stage2])
def test_help_lists_every_setting_and_the_shipped_files_that_fit(kind, capsys):
    with pytest.raises(SystemExit):
        parse_settings(kind, ["--help"])
    said = capsys.readouterr().out
    assert [name for name in kind.model_fields if f"--{name.replace('_', '-')}" not in said] in ([], ["sources"])
    assert ("lora-24gb" in said) == (kind is Stage2)


def test_a_tilde_is_the_home_folder_where_no_shell_expands_it(tmp_path):
    (tmp_path / "c.toml").write_text('out = "~/runs/a"\nsources = ["~/pictures"]')
    settings = parse_settings(PrepareSettings, ["--config", str(tmp_path / "c.toml"), "--model=~/m"])
    paths = [settings.out, Path(*settings.sources), Path(settings.model)]
    assert paths == [Path.home() / name for name in ("runs/a", "pictures", "m")]
