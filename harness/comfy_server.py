"""A real ComfyUI with this pack installed, on the loopback address."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import websocket
from PIL import Image

ROOT = Path(__file__).parent.parent
COMFYUI = Path(os.environ.get("COMFYUI_PATH", "~/comfy/ComfyUI")).expanduser()


def workflow(name):
    return json.loads((ROOT / "workflows" / "api" / f"{name}.json").read_text())


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


def inputs_of(graph, class_type):
    return [node["inputs"] for node in graph.values() if node["class_type"] == class_type]


def prompts_of(graph):
    return [inputs["prompt"] for inputs in inputs_of(graph, "IVCoTEncodeCascade")]


def seed_of(graph, sampler="IVCoTSanaSampler"):
    (seed,) = {inputs["seed"] for inputs in inputs_of(graph, sampler)}
    return seed


def assert_same(pictures, expected):
    """ComfyUI rounds levels down where the library rounds to nearest."""
    for picture, other in zip(pictures, expected, strict=True):
        assert np.abs(np.asarray(picture, dtype=int) - np.asarray(other)).max() <= 1


@dataclass
class Result:
    status: str = ""
    error: str = ""
    outputs: dict = field(default_factory=dict)
    images: dict = field(default_factory=dict)
    shown: dict = field(default_factory=dict)  # the pictures in our nodes' own panels
    cached: list = field(default_factory=list)
    progress: list = field(default_factory=list)
    previews: list = field(default_factory=list)
    texts: list = field(default_factory=list)
    queued: float = field(default_factory=time.time)
    seconds: float = 0.0  # until ComfyUI ended the run, and so without our reading of its pictures

    @property
    def pictures(self):
        assert self.status == "execution_success", self.error
        return [
            picture
            for _, pictures in sorted(self.images.items(), key=lambda item: int(item[0]))
            for picture in pictures
        ]


class Server:
    def __init__(self, base, port):
        self.base, self.address = base, f"127.0.0.1:{port}"

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(f"http://{self.address}{path}", data, {"Content-Type": "application/json"})) as reply:
            return json.loads(reply.read() or "null")

    def run(self, graph, on_progress=lambda: None, previews=False):
        client, result = uuid.uuid4().hex, Result()
        with closing(websocket.create_connection(f"ws://{self.address}/ws?clientId={client}", timeout=1800)) as events:
            extra = {"preview_method": "latent2rgb" if previews else "none"}
            try:
                self.call("/prompt", {"prompt": graph, "client_id": client, "extra_data": extra})
            except HTTPError as error:
                return Result("invalid", error.read().decode())
            try:
                while not result.status:
                    self._note(events.recv(), result, on_progress)
            finally:
                if not result.status:  # later runs would wait behind this one
                    self.call("/interrupt", {})
        return result

    def _opened(self, files):
        return [Image.open(self.base / f["type"] / f["subfolder"] / f["filename"]).convert("RGB") for f in files]

    def _note(self, message, result, on_progress):
        if isinstance(message, bytes):
            result.previews.append(message[8:])
            return
        kind, data = (json.loads(message)[key] for key in ("type", "data"))
        if kind == "progress":
            result.progress.append(data["value"])
            on_progress()
        elif kind == "execution_cached":
            result.cached = data["nodes"]
        elif kind == "ivcot.status":
            result.texts += data["output"]["summary"]
        elif kind == "executed":
            result.outputs[data["node"]] = output = data["output"] or {}
            result.texts += filter(None, output.get("summary", output.get("text", [])))
            result.images[data["node"]] = self._opened(output.get("images", []))
            result.shown[data["node"]] = self._opened(output.get("pictures", []))
        elif kind in ("execution_success", "execution_error", "execution_interrupted"):
            result.status, result.error = kind, data.get("exception_message", "")
            result.seconds = data["timestamp"] / 1000 - result.queued


@contextmanager
def comfyui(base, flags=("--cpu",), hub=None):
    """The pack is linked under a name that is no Python identifier. `extra` takes models, and `site` packages."""
    for folder in ("custom_nodes", "extra", "input", "site"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    if not (link := base / "custom_nodes" / "ComfyUI-IV-CoT").exists():
        link.symlink_to(ROOT)
    (base / "paths.yaml").write_text("mine:\n  ivcot: extra\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Server(base, port := probe.getsockname()[1])
    command = [sys.executable, "main.py", *flags, "--listen", "127.0.0.1", "--port", port, "--disable-api-nodes"]
    command += ["--base-directory", base, "--database-url", "sqlite:///:memory:"]
    command += ["--extra-model-paths-config", base / "paths.yaml"]
    environment = os.environ | {"PYTHONPATH": str(base / "site"), "HF_HUB_OFFLINE": "1"}
    if hub:
        environment |= {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": hub, "HF_HOME": str(base / "hf")}
    with (base / "log.txt").open("w") as log:
        process = server.process = subprocess.Popen(
            list(map(str, command)), cwd=COMFYUI, env=environment, stdout=log, stderr=log
        )
    try:
        for _ in range(600):
            assert process.poll() is None, (base / "log.txt").read_text()
            try:
                server.call("/system_stats")
                break
            except OSError:
                time.sleep(0.3)
        yield server
    finally:
        process.kill()
        process.wait()
