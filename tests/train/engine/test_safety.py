"""Nothing is lost: kills, signals, full disks, bad losses, and other numbers of processes."""

import json
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from comfy_server import ROOT
from safetensors import SafetensorError
from training_kit import assert_same_update, before_step, changed, saves, stage, stage_flags, torchrun

from ivcot_core import IVCoT
from ivcot_core.loading import weights
from train.data.cache import PreparedData
from train.engine.flags import CONFIGS
from train.engine.monitor import Monitor
from train.engine.optimizer import Learner
from train.records import exclusive

RUN = {"steps": 12, "save_every": 2}


@pytest.fixture(scope="module")
def unbroken(stage1_file, data, tmp_path_factory):
    return stage(2, stage1_file, data, tmp_path_factory.mktemp("unbroken"), **RUN)


@pytest.fixture
def run(stage1_file, data, tmp_path):
    return lambda **options: stage(2, stage1_file, data, tmp_path, **RUN | options)


def test_a_run_killed_at_random_moments_ends_with_the_same_weights(stage1_file, data, tmp_path, tmp_path_factory):
    long = RUN | {"steps": 40}  # so that it cannot end before a late kill
    command, rng = [sys.executable, "-m", "train.stage2", *stage_flags(stage1_file, data, tmp_path, **long)], Random(0)
    for during_a_save in (False, True, False):
        seen, process = saves(tmp_path), subprocess.Popen(command, cwd=ROOT)
        moments = [
            lambda seen=seen: saves(tmp_path) != seen,
            *[(tmp_path / "saves" / ".partial").exists] * during_a_save,
        ]
        for reached in moments:
            while not reached():
                assert process.poll() is None
                time.sleep(0.0005)
        time.sleep(0 if during_a_save else rng.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    unbroken = stage(2, stage1_file, data, tmp_path_factory.mktemp("unbroken"), **long)
    assert not changed(unbroken, stage(2, stage1_file, data, tmp_path, **long))
    assert [path.name for path in sorted((tmp_path / "saves").iterdir())] == ["step-00000038", "step-00000040"]


@pytest.fixture
def hangup():
    """Sets what SIGHUP does, which is nothing if the tests themselves run under nohup."""
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield partial(signal.signal, signal.SIGHUP)
    signal.signal(signal.SIGHUP, previous)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_saves_and_stops(run, unbroken, tmp_path, monkeypatch, hangup, number):
    before_step(monkeypatch, 5, lambda: signal.raise_signal(number))
    with pytest.raises(SystemExit, match=str(128 + number)):
        run()
    assert saves(tmp_path) == [4, 5]
    assert not changed(unbroken, run())


def test_nohup_is_respected_and_a_signal_in_the_last_step_stops_after_the_result(run, tmp_path, monkeypatch, hangup):
    hangup(signal.SIG_IGN)
    before_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGHUP))
    before_step(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        run(steps=2)
    assert (tmp_path / "model.safetensors").exists()


def test_the_clock_saves_between_the_counted_steps(run, tmp_path):
    run(steps=3, save_every=500, save_minutes=1e-9)
    assert saves(tmp_path) == [2, 3]


def fail(*_):
    raise OSError("No space left on device")


@pytest.mark.parametrize(
    ("owner", "method", "saved"),
    [(Monitor, "log", [4]), (PreparedData, "latents", [3]), (torch.optim.AdamW, "step", [])],
)
def test_an_error_saves_the_last_step_unless_it_is_half_applied(
    run, unbroken, tmp_path, monkeypatch, owner, method, saved
):
    before_step(monkeypatch, 4, lambda: monkeypatch.setattr(owner, method, fail))
    with pytest.raises(SystemExit, match="No space"):
        run(save_every=500)
    assert saves(tmp_path) == saved
    monkeypatch.undo()
    assert not changed(unbroken, run())


def test_a_bad_line_or_shard_is_named_before_the_first_step(stage1_file, data, run, tmp_path, monkeypatch):
    before_step(monkeypatch, 1, lambda: pytest.fail("a step was taken"))
    good = dict.fromkeys(("caption", "structure", "look"), PreparedData(data).entries[0].caption)
    (lines := tmp_path / "lines.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | {'look': 'red ' * 3000})}")
    with pytest.raises(SystemExit, match="line 2: The prompt has"):
        run(recombinations=lines)
    (shard, *_) = (shutil.copytree(data, tmp_path / "data") / "latents").iterdir()
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(SystemExit, match="missing or damaged"):
        stage(2, stage1_file, tmp_path / "data", tmp_path / "run")


def test_a_run_outlives_the_file_that_it_started_from(base_file, stage1_file, data, tmp_path, monkeypatch):
    start = tmp_path / base_file.name
    size = start.write_bytes(base_file.read_bytes())
    before_step(monkeypatch, 1, lambda: start.write_bytes(bytes(size)))
    assert not changed(stage1_file, stage(1, start, data, tmp_path / "run"))


def test_stage_1_refuses_a_model_that_has_had_stage_2(unbroken, data, tmp_path):
    with pytest.raises(SystemExit, match=r"has had stage 2.*train\.stage2"):
        stage(1, unbroken, data, tmp_path)


def test_a_damaged_save_falls_back_to_the_one_before(run, unbroken, tmp_path):
    shutil.copytree(unbroken.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / unbroken.name).unlink()
    (tmp_path / "saves" / "step-00000012" / "exp_avg.safetensors").write_bytes(b"")
    assert not changed(unbroken, run())


def fill_disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))


def fail_writes(monkeypatch):
    def write_half(tensors, path, metadata):
        path.write_bytes(b"half")
        raise SafetensorError("No space left on device")

    monkeypatch.setattr(weights, "save_file", write_half)


def poison_data(monkeypatch):
    monkeypatch.setattr(
        PreparedData, "latents", lambda _, entry: torch.full((2, 8, entry.rows, entry.columns), torch.nan)
    )


@pytest.mark.parametrize(
    ("mishap", "message"), [(fill_disk, "GB free"), (fail_writes, "No space"), (poison_data, "not finite")]
)
def test_a_mishap_stops_the_run_with_its_saves_intact(run, unbroken, tmp_path, monkeypatch, mishap, message):
    before_step(monkeypatch, 5, lambda: mishap(monkeypatch))
    with pytest.raises(SystemExit, match=message):
        run()
    assert sorted(path.name for path in (tmp_path / "saves").iterdir()) == ["step-00000002", "step-00000004"]
    monkeypatch.undo()
    assert not changed(unbroken, run())


def test_a_failure_after_the_last_step_loses_no_step(run, unbroken, monkeypatch):
    monkeypatch.setattr(Learner, "evaluate", lambda *_: sys.exit("out of memory"))
    with pytest.raises(SystemExit, match="out of memory"):
        run(validate_every=12)
    before_step(monkeypatch, 1, lambda: pytest.fail("a step was repeated"))
    assert not changed(unbroken, run())


@pytest.mark.parametrize(("name", "machines"), [("a800-8", 1), ("a800-2x8", 2)])
def test_accelerate_reads_the_shipped_configs(name, machines):
    config = load_config_from_file(str(CONFIGS / f"{name}.yaml"))
    assert (config.num_machines, config.num_processes) == (machines, 8 * machines)


def test_free_space_is_checked_before_the_first_step(run, monkeypatch):
    fill_disk(monkeypatch)
    with pytest.raises(SystemExit, match="the run needs"):
        run()


def test_a_run_folder_is_never_overwritten(stage1_file, data, unbroken, run, tmp_path):
    content = unbroken.read_bytes()
    with pytest.raises(SystemExit, match=r"made with seed 42 \(now 1\)"):
        stage(2, stage1_file, data, unbroken.parent, **RUN, seed=1)
    with pytest.raises(SystemExit, match="made with model"):
        stage(2, "demo", data, unbroken.parent, **RUN)
    assert stage(2, stage1_file, data, unbroken.parent, **RUN).read_bytes() == content
    with exclusive(tmp_path), pytest.raises(SystemExit, match="in use"):
        run()
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(SystemExit, match="no run here made"):
        run()


@pytest.mark.parametrize("sharding", [{}, {"fsdp": True, "checkpointing": True}], ids=["ddp", "fsdp"])
def test_two_processes_match_one_and_either_continues_the_other(
    stage1_file, data, unbroken, run, tmp_path, monkeypatch, sharding
):
    before_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        run()
    arguments = stage_flags(stage1_file, data, tmp_path, **RUN, **sharding, micro_batch_size=1, validate_every=12)
    subprocess.run([*torchrun(2, "train.stage2"), *arguments], cwd=ROOT, check=True)
    assert_same_update(stage1_file, unbroken, result := tmp_path / "model.safetensors")
    assert IVCoT.load(result).generate("a cat", steps=1)
    result.unlink()
    shutil.rmtree(tmp_path / "saves" / "step-00000012")
    assert_same_update(stage1_file, unbroken, run())
