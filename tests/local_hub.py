"""A Hugging Face hub on the loopback address, for the real client to download from and upload to."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from huggingface_hub import constants, file_download, hf_api

TOKEN = "hf_" + "standin" * 5
_COMMIT = "0" * 40


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), "X_Repo_Commit": _COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _json(self, content):
        self._reply(200, json.dumps(content).encode())

    @property
    def _logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def do_GET(self):
        hub, path = self.server, unquote(self.path.partition("?")[0])
        if not (route := re.fullmatch(r"(/api/models|/api/datasets|/datasets|)/([^/]+/[^/]+)(.*)", path)):
            return self._reply(404)
        prefix, repository, rest = route.groups()
        names = [name for owner, name in hub.files if owner == repository]
        if hub.private.get(repository) and not self._logged_in:
            return self._reply(401, X_Error_Code="RepoNotFound")
        if rest.startswith("/tree/"):
            return self._json([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names])
        if not names and repository not in hub.private:
            return self._reply(404, X_Error_Code="RepoNotFound")
        if prefix.startswith("/api"):
            siblings = [{"rfilename": name} for name in names]
            return self._json({"id": repository, "private": hub.private.get(repository, False), "siblings": siblings})
        return self._send_file((repository, rest.split("/", 3)[-1]))

    do_HEAD = do_GET

    def _send_file(self, key):
        hub = self.server
        hub.answering.wait()
        if key not in hub.files:
            return self._reply(404, X_Error_Code="EntryNotFound")
        if isinstance(content := hub.files[key], int):
            return self._reply(content)
        start = int(re.match(r"bytes=(\d+)", self.headers.get("Range", "bytes=0"))[1])
        if self.command == "GET":
            hub.downloads.append((*key, start))
            hub.flowing.wait()
            if hub.page:
                return self._reply(200, hub.page)
        body = bytes(len(content)) if hub.garble else content[start:]
        return self._reply(206 if start else 200, body, ETag=f'"{hashlib.sha256(content).hexdigest()}"')

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if not self._logged_in:
            return self._reply(403)
        if commit := re.match(r"/api/models/(.+)/commit/", self.path):
            return self._commit(commit[1], map(json.loads, body.splitlines()))
        request = json.loads(body)
        if self.path == "/api/repos/create":
            repository = f"{request['organization']}/{request['name']}"
            if not any(owner == repository for owner, _ in hub.files):
                hub.private.setdefault(repository, request.get("private") or request.get("visibility") == "private")
            return self._json({"url": f"{hub.address}/{repository}"})
        if "/preupload/" in self.path:
            modes = {f["path"]: "lfs" if f["path"].endswith(".safetensors") else "regular" for f in request["files"]}
            return self._json(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if self.path.endswith("/info/lfs/objects/batch"):
            upload = {"actions": {"upload": {"href": f"{hub.address}/lfs"}}}
            return self._json({"objects": [wanted | upload for wanted in request["objects"]]})
        return self._json({}) if self.path == "/api/validate-yaml" else self._reply(404)

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.objects[hashlib.sha256(content).hexdigest()] = content
        self._reply(200)

    def _commit(self, repository, operations):
        hub = self.server
        if hub.refuses_commits:
            return self._reply(hub.refuses_commits)
        for kind, file in ((operation["key"], operation["value"]) for operation in operations):
            if kind != "header":
                content = hub.objects[file["oid"]] if kind == "lfsFile" else base64.b64decode(file["content"])
                hub.files[repository, file["path"]] = content
        return self._json({"commitUrl": f"{hub.address}/{repository}/commit/{_COMMIT}", "commitOid": _COMMIT})


class LocalHub(ThreadingHTTPServer):
    """`files` holds bytes, or a status to answer with. Clear `answering` or `flowing` to stall headers or content."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.downloads, self.private, self.objects = {}, [], {}, {}
        self.garble, self.page, self.refuses_commits = False, None, None
        self.answering, self.flowing = threading.Event(), threading.Event()
        self.answering.set()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def publish(self, repository, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.files[repository, path.relative_to(folder).as_posix()] = path.read_bytes()

    def redirect_clients(self, monkeypatch, cache):
        monkeypatch.setattr(constants, "ENDPOINT", self.address)
        template = self.address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # before version 1, the second has a copy
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        for switch in ("IMPLICIT_TOKEN", "XET", "TELEMETRY"):
            monkeypatch.setattr(constants, f"HF_HUB_DISABLE_{switch}", True)
        monkeypatch.setattr(hf_api.api, "endpoint", self.address)

    def log_in(self, monkeypatch):
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
