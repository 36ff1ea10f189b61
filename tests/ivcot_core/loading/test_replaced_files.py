"""What has been loaded no longer depends on its files, and the next load sees that they were replaced."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest
import torch

from ivcot_core import IVCoT
from ivcot_core.loading import hashes, weights
from ivcot_core.loading.catalog import DEMO_1_FILE, DEMO_REASONER_FOLDER
from ivcot_core.loading.download import sha256
from ivcot_core.reasoning import Reasoner


def assert_outlives(folder, network):
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        path.chmod(0o600)
        path.write_bytes(bytes(path.stat().st_size))
    assert all(torch.equal(weight, before[name]) for name, weight in network.state_dict().items())


@pytest.mark.parametrize("maps", [True, False], ids=["mapped", "as on Windows"])
def test_an_openuni_model(sana15, tmp_path, monkeypatch, maps):
    monkeypatch.setattr(weights, "_MAPS_FILES", maps)
    folder = shutil.copytree(sana15.folder, tmp_path / "model")
    model = IVCoT.load(folder / "openuni.pth", device="cpu")
    assert_outlives(folder, model.network)
    assert torch.equal(model.sample("a cat", steps=1), sana15.model.sample("a cat", steps=1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_checkpoint_and_a_reasoner(tmp_path, dtype):
    assert_outlives(tmp_path, IVCoT.load(shutil.copy(DEMO_1_FILE, tmp_path), device="cpu", dtype=dtype).network)
    folder = shutil.copytree(DEMO_REASONER_FOLDER, tmp_path / "reasoner")
    assert_outlives(folder, Reasoner.load(folder, device="cpu", dtype=dtype).network)


def test_a_large_file_is_hashed_again_only_if_it_may_have_changed(tmp_path, monkeypatch):
    read, path = [], tmp_path / "part"
    monkeypatch.setattr(hashes, "user_cache", lambda: tmp_path)
    monkeypatch.setattr(hashes, "_LEAST_BYTES", 1)
    monkeypatch.setattr(hashes, "sha256", lambda file: read.append(file) or sha256(file))
    path.write_bytes(b"old")
    before = path.stat()

    def reads_at(age):
        monkeypatch.setattr(hashes, "time", SimpleNamespace(time=lambda: before.st_ctime + age))
        read.clear()
        assert hashes.remembered_sha256(path) == sha256(path)
        return len(read)

    assert [reads_at(age) for age in (1, 1, 600, 600)] == [1, 1, 1, 0]
    time.sleep(0.05)
    path.write_bytes(b"new")
    if os.name != "nt":  # there, ctime is the time of creation
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` and rsync do
    assert reads_at(600) == 1
    (note,) = (tmp_path / ".hashes").iterdir()
    note.write_bytes(note.read_bytes()[:-1])
    assert [reads_at(600), reads_at(600)] == [1, 0]
