"""Polling of a hunt's store, which may be written, replaced or removed at any time."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kit.errors import InputError
from kit.generator.coverage import Coverage
from kit.hunter.findings import Finding, Hunt, Tally

#: Another hunt is assumed to have ended once it has written nothing for this long.
_QUIET_SECONDS = 30


@dataclass(frozen=True, eq=False)
class Contents:
    """A snapshot of a store. The defaults describe a store that does not exist yet."""

    tally: Tally = field(default_factory=lambda: Tally(0, 0.0, 0, 0))
    findings: list[Finding] = field(default_factory=list)
    #: The rows of `Hunt.verdicts`.
    verdicts: list[dict[Any, Any]] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    kit_bugs: list[tuple[str, int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, hunt: Hunt) -> "Contents":
        findings, verdicts = hunt.findings(), hunt.verdicts().fillna("").to_dict("records")
        return cls(hunt.tally(), findings, verdicts, hunt.coverage(), hunt.kit_bugs())


class _Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    written: float = 0


class StoreWatch:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.hunt: Hunt | None = None
        self.contents = Contents()
        self._stamp: _Stamp | None = None
        self._written_elsewhere = -math.inf

    def poll(self, is_own: bool) -> bool:
        """Read the store if it has changed, and return whether it has.

        `is_own` says that the caller's own hunt is the one that writes it.
        """
        before, now = self._stamp, self._stamp_now()
        if now == before:
            return False
        self._stamp = now
        if now.size and not is_own:  # The clock of a shared disk may be ahead of ours.
            self._written_elsewhere = min(now.written, time.time())
        # Opening a store checks the whole file, which is too slow to do at every poll.
        if not before or now.inode != before.inode or now.size < before.size:
            self.hunt = None
        if now.size:
            self.hunt = self.hunt or Hunt(self.path)
        self.contents = Contents.of(self.hunt) if self.hunt else Contents()
        return True

    @property
    def is_written_elsewhere(self) -> bool:
        return time.time() - self._written_elsewhere < _QUIET_SECONDS

    def _stamp_now(self) -> _Stamp:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return _Stamp()
        except OSError as error:
            raise InputError(f"cannot open {self.path}: {error.strerror}") from None
        return _Stamp(status.st_ino, status.st_size, status.st_mtime)
