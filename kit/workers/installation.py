"""The files that make up one TVM. Two builds can share a version number, but not their contents."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kit.workers.cache import cache_folder

_CODE = (".py", ".rly", ".so", ".dylib", ".dll", ".pyd")
_DIGITS = 12


@dataclass(frozen=True)
class Installation:
    #: The folders of its Python packages, and the libraries that it loads from outside them.
    packages: tuple[str, ...]
    libraries: tuple[str, ...]

    def stamp(self) -> str:
        """Return a cheap digest of the files' sizes and times, which any write changes."""
        facts = [
            (name, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
            for name, _, info in self._files()
        ]
        return hashlib.sha256(repr((self, facts)).encode()).hexdigest()

    def fingerprint(self) -> str:
        """Return a digest of the files' contents. It is cached until the stamp changes."""
        cache = cache_folder() / "fingerprints" / self.stamp()
        with contextlib.suppress(OSError):
            if len(cached := cache.read_text("ascii")) == _DIGITS:
                return cached
        digest = hashlib.sha256()
        for name, path, _ in self._files():
            with contextlib.suppress(OSError), Path(path).open("rb") as file:
                digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
        fingerprint = digest.hexdigest()[:_DIGITS]
        with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(fingerprint, "ascii")
        return fingerprint

    def last_modified(self) -> float:
        return max((info.st_mtime for _, _, info in self._files()), default=0)

    def _files(self) -> Iterator[tuple[str, str, os.stat_result]]:
        """Yield each file's relative name, path and status, in a fixed order."""
        sources = (file for root in self.packages for file in _code_in(root, Path(root).name))
        libraries = ((Path(library).name, library) for library in self.libraries)
        for name, path in sorted([*sources, *libraries]):
            # A build that is in progress may have just removed the file.
            with contextlib.suppress(OSError):
                yield name, path, os.stat(path)  # noqa: PTH116 - a Path for each doubles the time.


def _code_in(folder: str, name: str) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(_CODE):
                yield f"{name}/{entry.name}", entry.path
            elif entry.name not in ("__pycache__", "include", "3rdparty") and entry.is_dir():
                yield from _code_in(entry.path, f"{name}/{entry.name}")
