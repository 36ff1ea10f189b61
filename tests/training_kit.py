"""Small data and short runs for the training tests."""

import io
import sys
import tarfile
from random import Random

import torch
from PIL import Image
from safetensors.torch import load_file

from train import prepare as prepare_command
from train.data.cache import PreparedData
from train.demo.shapes.captions import plain_caption
from train.demo.shapes.rendering import draw_outline, draw_picture
from train.demo.shapes.scenes import arrange, training_request
from train.engine.command import run_stage
from train.engine.optimizer import Learner
from train.engine.settings import Stage1, Stage2

SHORT_RUN = {"steps": 3, "batch_size": 4, "validate_every": 0, "trackers": []}


def flags(options):
    words = []
    for name, value in options.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return words


def write_scenes(folder, count):
    folder.mkdir(parents=True)
    for index in range(count):
        figures = arrange(wanted := training_request(Random(index)), Random(index))
        for suffix, draw in ((".png", draw_picture), (".sketch.png", draw_outline)):
            Image.fromarray(draw(figures)).resize((64, 64) if index % 4 else (96, 48)).save(folder / f"{index}{suffix}")
        (folder / f"{index}.txt").write_text(plain_caption(wanted))
    return folder


def encoded(picture, format="PNG", **options):
    picture.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return path


def prepare(*sources, **options):
    prepare_command.main([*map(str, sources), *flags(options)])
    return PreparedData(options["out"])


def stage_flags(model, data, out, **options):
    return flags({"model": model, "data": data, "out": out} | SHORT_RUN | options)


def stage(number, model, data, out, **options):
    run_stage({1: Stage1, 2: Stage2}[number], stage_flags(model, data, out, **options))
    return out / "model.safetensors"


def saves(folder):
    return sorted(int(path.name[5:]) for path in folder.glob("saves/step-*"))


def before_step(monkeypatch, step, action):
    original, calls = Learner.step, iter(range(1, 1000))

    def hooked(*arguments):
        if next(calls) == step:
            action()
        return original(*arguments)

    monkeypatch.setattr(Learner, "step", hooked)


def torchrun(processes, module):
    launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    return [sys.executable, "-m", *launcher, "-m", module]


def changed(before, after):
    before, after = load_file(before), load_file(after)
    return {name for name, w in after.items() if w.shape != before[name].shape or not torch.equal(w, before[name])}


def assert_same_update(start, first, second):
    """Adam turns rounding noise in a near-zero gradient into a whole step, so updates are compared as a whole."""
    start, first, second = (torch.cat([w.flatten() for w in load_file(p).values()]) for p in (start, first, second))
    assert (first - second).norm() < 0.01 * (first - start).norm()
