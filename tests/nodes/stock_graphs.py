"""Graphs that put one stock node before both samplers, with its inputs filled in from its schema."""

from functools import cached_property

import numpy as np
import pytest
from comfy_server import node
from PIL import Image

PROMPT, OTHER_PROMPT, STEPS = "three red circles", "two blue squares", 8
SAMPLERS = ("ours", "stock")
SWEPT_TYPES = {"MODEL", "LATENT", "CONDITIONING"}
# What feeds a node's first socket of each type, and its later ones.
_SOURCES = {
    "MODEL": (["0", 0], ["0", 0]),
    "CONDITIONING": (["conditioning", 0], ["other conditioning", 0]),
    "LATENT": (["latent", 0], ["other latent", 0]),
    "VAE": (["0", 2],),
    "IMAGE": (["picture", 0],),
    "MASK": (["left", 0],),
    "LATENT_OPERATION": (["operation", 0],),
    "NOISE": (["noise", 0],),
    "SIGMAS": (["sigmas", 0],),
    "SAMPLER": (["euler", 0],),
    "GUIDER": (["guider", 0],),
}


def distance(first, second):
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second)).mean()


class Rig:
    """A model in a server, with a picture of its size and a mask of that picture's left half."""

    def __init__(self, server, file, size, compression=8):
        self.compression = compression
        self.server, self.file, self.size, self.schemas = server, file, size, server.call("/object_info")
        self.picture = Image.new("RGB", (size, size), (244, 244, 240))
        for x, y in ((1, 1), (5, 4)):
            self.picture.paste((45, 90, 225), [side * size // 8 for side in (x, y, x + 2, y + 2)])
        left = Image.new("RGB", self.picture.size)
        left.paste("white", (0, 0, self.size // 2, self.size))
        for name, image in (("picture", self.picture), ("left", left)):
            image.save(server.base / "input" / f"{name} {self.size}.png")

    def sources(self):
        return {
            "0": node("IVCoTLoad", model=self.file),
            "queries": node("IVCoTEncodeCascade", encoder=["0", 1], prompt=PROMPT),
            "other queries": node("IVCoTEncodeCascade", encoder=["0", 1], prompt=OTHER_PROMPT),
            "conditioning": node("IVCoTConditioning", qs=["queries", 0], qm=["queries", 1]),
            "other conditioning": node("IVCoTConditioning", qs=["other queries", 0], qm=["other queries", 1]),
            "picture": node("LoadImage", image=f"picture {self.size}.png"),
            "left": node("LoadImageMask", image=f"left {self.size}.png", channel="red"),
            "latent": node("VAEEncode", pixels=["picture", 0], vae=["0", 2]),
            "other latent": node("LatentFlip", samples=["latent", 0], flip_method="y-axis: horizontally"),
            "faint latent": node("LatentMultiply", samples=["other latent", 0], multiplier=0.2),
            "operation": node("LatentOperationTonemapReinhard", multiplier=0.5),
            "noise": node("RandomNoise", noise_seed=0),
            "sigmas": node("BasicScheduler", model=["0", 0], scheduler="normal", steps=STEPS, denoise=1.0),
            "last sigmas": node("BasicScheduler", model=["0", 0], scheduler="normal", steps=2, denoise=0.02),
            "euler": node("KSamplerSelect", sampler_name="euler"),
            "guider": node("BasicGuider", model=["0", 0], conditioning=["conditioning", 0]),
        }

    def filled(self, kind, **given):
        """The node with its defaults, or None if it needs a file or a part of another model."""
        inputs, seen = {}, set()
        for name, (socket, *rest) in self.schemas[kind]["input"]["required"].items():
            options = rest[0] if rest else {}
            if name in given or any(key.startswith(f"{name}.") for key in given):
                continue
            if choices := socket if isinstance(socket, list) else socket == "COMBO" and options["options"]:
                inputs[name] = options.get("default", choices[0])
            elif socket in ("INT", "FLOAT", "BOOLEAN", "STRING"):
                size = max(self.size, options.get("min", 0))
                inputs[name] = size if name in ("width", "height") and socket == "INT" else options.get("default", "")
            elif socket and socket in _SOURCES:
                inputs[name] = ["conditioning", 1] if "negative" in name else _SOURCES[socket][-(socket in seen)]
                seen.add(socket)
            else:
                return None
        return node(kind, **inputs, **given)

    def sampler(self, which, model=None, positive=None, negative=None, latent=None, **settings):
        settings = {"model": model or ["0", 0], "seed": 0, "steps": STEPS, "cfg": 4.5, "denoise": 1.0} | settings
        latent = latent or ["conditioning", 2]
        if which == "ours":
            queries = {"qs": ["queries", 0], "qm": ["queries", 1], "width": 0, "height": 0, "batch": 1}
            return node("IVCoTSanaSampler", **queries | settings, latent=latent)
        branches = {"positive": positive or ["conditioning", 0], "negative": negative or ["conditioning", 1]}
        return node("KSampler", **settings, **branches, latent_image=latent, sampler_name="euler", scheduler="normal")

    def decode(self, nodes, latent):
        """Run `nodes` beside the sources, and decode the output `latent`."""
        ends = {
            "decode": node("VAEDecode", samples=latent, vae=["0", 2]),
            "1": node("PreviewImage", images=["decode", 0]),
        }
        result = self.server.run(self.sources() | nodes | ends)
        for picture in result.images.get("1", ()):
            picture.info.clear()  # it holds the graph, with which no two pictures would be equal
        return result

    def draw(self, which, nodes=None, **wires):
        return self.decode((nodes or {}) | {"sampler": self.sampler(which, **wires)}, ["sampler", 0])

    @cached_property
    def plain(self):
        return {which: self.draw(which).pictures for which in SAMPLERS}

    def wires(self, kind):
        """The samplers' sockets that take the outputs of a node with the id 9."""
        sockets = {"MODEL": ["model"], "LATENT": ["latent"], "CONDITIONING": ["positive", "negative"]}
        outputs = enumerate(self.schemas[kind]["output"])
        return {sockets[kind].pop(0): ["9", slot] for slot, kind in outputs if kind in SWEPT_TYPES and sockets[kind]}


@pytest.fixture(scope="module", params=["demo", "sana15"])
def rig(request, server):
    """The miniature, with 8 pixels to a latent, and a reference model with 32 and random weights."""
    if request.param == "demo":
        return Rig(server, "demo", 64)
    model = request.getfixturevalue("sana15").with_structure()
    model.save(server.base / "models" / "ivcot" / "sana15.safetensors", overwrite=True)
    return Rig(server, "sana15.safetensors", model.description.size, model.description.compression)
