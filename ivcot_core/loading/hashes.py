"""The SHA-256 of large files, remembered until they change, since hashing them takes as long as loading them."""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from .download import sha256
from .sources import user_cache
from .stamps import stamp

_LEAST_BYTES = 50_000_000
# File systems count time in ticks of up to two seconds, so a younger file could change again and keep its stamp.
_LEAST_AGE = 3


def remembered_sha256(path: Path) -> str:
    note = user_cache() / ".hashes" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    before, status = f"{stamp(path)} ", path.stat()
    if status.st_size < _LEAST_BYTES or time.time() - max(status.st_mtime, status.st_ctime) < _LEAST_AGE:
        return sha256(path)
    with suppress(OSError, ValueError):
        if known := re.fullmatch(re.escape(before) + "([0-9a-f]{64})", note.read_text("ascii")):
            return known[1]
    digest = sha256(path)
    with suppress(OSError):  # the folder may be read-only
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(before + digest, "ascii")
    return digest
