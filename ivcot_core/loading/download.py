"""Downloading one file from the Hugging Face hub, continuing where an earlier attempt stopped.

`hf_hub_download` discards a partial file when it is interrupted, and ours run to gigabytes.
"""

import functools
import hashlib
import io
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, BinaryIO, TypeVar, cast

from filelock import FileLock, Timeout
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

Progress = Callable[[int, int], object]
_Result = TypeVar("_Result")
_REPORT_SECONDS = 0.25


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _ReportingFile(io.BufferedWriter):
    def __init__(self, path: Path, size: int, progress: Progress) -> None:
        super().__init__(io.FileIO(path, "ab"))
        self._size, self._progress = size, progress

    def write(self, data: Any, /) -> int:
        written = super().write(data)
        self._progress(self.tell(), self._size)
        return written


def _interruptibly(work: Callable[[], _Result], report: Callable[[], object]) -> _Result:
    """A host cancels by raising from `report`, so that is called even while the work is stalled."""
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    while wait([outcome], timeout=_REPORT_SECONDS).not_done:
        report()
    return outcome.result()


@contextmanager
def _locked(target: Path, report: Callable[[], object]) -> Iterator[None]:
    """Waits for any other process that is downloading to `target`."""
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_REPORT_SECONDS)
        except Timeout:
            report()
    try:
        yield
    finally:
        lock.release()


def _discard_web_page(path: Path) -> None:
    if not path.exists():
        return
    with path.open("rb") as file:
        start = file.read(512)
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|script)", start, re.I):
        path.unlink()
        raise OSError("a web page came in its place, perhaps from a proxy or a network's login, and was discarded")


@dataclass(frozen=True)
class HubFile:
    hub_id: str
    name: str
    revision: str | None
    repo_type: str
    progress: Progress  # is called with the bytes done and the bytes in all

    def missing_bytes(self, target: Path) -> int:
        """Its size, less what an interrupted download to `target` has left."""
        size, etag = self._size_and_etag()
        partial = _partial(target, etag)
        return size - (partial.stat().st_size if partial.exists() else 0)

    def download(self, target: Path) -> None:
        size, etag = self._size_and_etag()
        partial = _partial(target, etag)
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target, lambda: self.progress(0, size or 1)):
            if target.exists():
                return
            try:
                self._complete(partial, size)
            finally:  # a page whose length is not the file's ends the transfer with an error, and must not be resumed
                _discard_web_page(partial)
            # The ETag of a large file is its SHA-256.
            if len(etag) == 64 and _interruptibly(lambda: sha256(partial), lambda: self.progress(size, size)) != etag:
                partial.unlink()
                raise OSError("the file arrived damaged and was discarded")
            partial.replace(target)

    def _complete(self, partial: Path, size: int) -> None:
        """Resuming needs the hub client's undocumented `http_get`. Should that go, a download starts afresh."""
        try:
            from huggingface_hub.file_download import http_get
            from huggingface_hub.utils import build_hf_headers
        except ImportError:
            with TemporaryDirectory(prefix=".", dir=partial.parent) as folder:
                where: dict[str, Any] = {"revision": self.revision, "repo_type": self.repo_type, "local_dir": folder}
                Path(hf_hub_download(self.hub_id, self.name, **where)).replace(partial)
            return
        # Before version 1 the client may hand over to hf_transfer, which cannot resume. It does not if given a range.
        whole = {"Range": "bytes=0-"} if size and vars(constants).get("HF_HUB_ENABLE_HF_TRANSFER") else {}
        with _ReportingFile(partial, size, self.progress) as file:  # closing it ends a transfer that was cancelled
            transfer = functools.partial(
                http_get,
                self._url,
                cast(BinaryIO, file),
                resume_size=file.tell(),
                headers=build_hf_headers() | whole,
                expected_size=size or None,
                displayed_filename=self.name,
            )
            _interruptibly(transfer, lambda: self.progress(file.tell(), size))

    @property
    def _url(self) -> str:
        return hf_hub_url(self.hub_id, self.name, revision=self.revision, repo_type=self.repo_type)

    def _size_and_etag(self) -> tuple[int, str]:
        metadata = _interruptibly(lambda: get_hf_file_metadata(self._url), lambda: self.progress(0, 1))
        return metadata.size or 0, re.sub(r"\W", "", metadata.etag or "")


def _partial(target: Path, etag: str) -> Path:
    """It is named for the content, so that bytes of another version of the file are never continued."""
    return target.with_name(f".{target.name}.{etag[:12]}.partial")
