"""Runs on several hosts, which are here all on loopback, and under SLURM."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from comfy_server import ROOT
from training_kit import assert_same_update, saves, stage, stage_flags

from train import evaluate, publish
from train.demo import __main__ as demo
from train.engine.flags import CONFIGS
from train.processes import srun_variables
from train.records import exclusive

RUN = {"steps": 12, "save_every": 2}
TASK = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1"}
TASK |= {"SLURM_PROCID": "1", "SLURM_LOCALID": "0"}


@pytest.fixture(scope="module")
def unbroken(stage1_file, data, tmp_path_factory):
    return stage(2, stage1_file, data, tmp_path_factory.mktemp("one process"), **RUN)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def kill_host(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            member.kill()


@contextmanager
def two_hosts(command, variables=lambda host: {}, **options):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    hosts = [psutil.Popen(command(host), cwd=ROOT, env=loopback | variables(host), **options) for host in (0, 1)]
    try:
        yield hosts
    finally:
        for host in hosts:
            kill_host(host)


def test_two_torchrun_agents_match_one_process_and_resume_after_one_is_killed(stage1_file, data, unbroken, tmp_path):
    def agents():
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
        launcher += [f"--master-port={free_port()}"]
        worker = ["-m", "train.stage2", *stage_flags(stage1_file, data, tmp_path, **RUN)]
        return two_hosts(lambda host: [*launcher, f"--node-rank={host}", *worker], stdout=subprocess.PIPE, text=True)

    with agents() as (first, second):
        while not saves(tmp_path):
            assert first.poll() is None and second.poll() is None
            time.sleep(0.002)
        kill_host(second)
        assert first.wait(120)
    assert 2 <= (reached := saves(tmp_path)[-1]) < 12
    with agents() as hosts:
        assert f"Continuing from step {reached}." in hosts[0].communicate(timeout=600)[0]
        assert [host.wait(120) for host in hosts] == [0, 0]
    assert_same_update(stage1_file, unbroken, tmp_path / "model.safetensors")


def test_sruns_tasks_share_a_run_and_save_its_shards_when_one_fails(stage1_file, data, unbroken, tmp_path):
    (obstacle := tmp_path / "samples").write_text("The first task cannot write its grid.")
    flags = stage_flags(stage1_file, data, tmp_path, steps=12, fsdp=True, validate_every=3)
    shared = TASK | {"MASTER_PORT": free_port()}
    with two_hosts(
        lambda host: [sys.executable, "-m", "train.stage2", *flags],
        lambda host: shared | {"SLURM_PROCID": str(host)},
        stderr=subprocess.PIPE,
        text=True,
    ) as tasks:
        first, second = (task.communicate(timeout=600)[1] for task in tasks)
    assert str(obstacle) in first and "Another process of this run has failed" in second
    assert saves(tmp_path) == [3]
    assert_same_update(stage1_file, unbroken, stage(2, stage1_file, data, tmp_path, **RUN))


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("a", "a"), ("a-1,b", "a-1"), ("gpu[07-09,12],x3", "gpu07"), ("r[2,4]n[01-04].lan", "r2n01.lan")],
)
def test_tasks_meet_on_the_first_host(hosts, first):
    found = srun_variables(TASK | {"SLURM_STEP_NODELIST": hosts})
    assert found == {"RANK": "1", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": first, "MASTER_PORT": "20700"}


@pytest.mark.parametrize(
    "variables", [{"SLURM_STEP_NUM_TASKS": "1"}, {"LOCAL_RANK": "3"}, {"WORLD_SIZE": "1"}, {"SLURM_PTY_PORT": "1"}]
)
def test_a_lone_task_and_a_launchers_worker_wait_for_no_other_task(variables):
    assert not srun_variables(TASK | variables)


def test_a_task_whose_launcher_began_a_second_run_is_told_so(base_file, data, tmp_path, monkeypatch):
    for name, value in (TASK | {"WORLD_SIZE": "1", "GROUP_WORLD_SIZE": "1"}).items():
        monkeypatch.setenv(name, value)
    with exclusive(tmp_path), pytest.raises(SystemExit, match="with no launcher"):
        stage(1, base_file, data, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="SLURM runs on Linux")
@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (138, True), (143, False)])
def test_the_sbatch_file_requeues_only_after_the_time_limits_signal(tmp_path, status, requeued):
    for name, body in (("srun", f'printf "%s\\n" "$@"; exit {status}'), ("scontrol", 'echo "$@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
    command = ["bash", CONFIGS / "a800.sbatch", "train.stage2", "--out", "my $run"]
    job = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert "-m\ntrain.stage2\n--out\nmy $run\n" in job.stdout
    assert (job.returncode, "requeue 7" in job.stdout) == (status, requeued)


@pytest.mark.parametrize("launch", [TASK, {"LOCAL_RANK": "0", "WORLD_SIZE": "2"}])
def test_commands_that_cannot_share_their_work_refuse_several_processes(tmp_path, monkeypatch, launch):
    monkeypatch.setattr(os, "environ", os.environ | launch)
    for command, words in [
        (evaluate, ["latency", "demo"]),
        (evaluate, ["compare", "demo", "--out", str(tmp_path / "figure.png")]),
        (publish, ["--model", "demo", "--to", "someone/plans", "--dry-run"]),
        (demo, ["--work", str(tmp_path)]),
    ]:
        with pytest.raises(SystemExit, match="one process, and 2 were started"):
            command.main(words)
