"""Polling of a hunt's store, which may be written, replaced or removed at any time."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from kit.errors import InputError
from kit.generator.coverage import Coverage
from kit.hunter.baseline_report import BaselineReport
from kit.hunter.findings import Finding, Hunt, Tally
from kit.hunter.firing import Firing
from kit.hunter.runs import HuntRun
from kit.hunter.support import OperatorSupport


@dataclass(frozen=True, eq=False)
class Contents:
    """A snapshot of a store. The defaults describe a store that does not exist yet."""

    tally: Tally = field(default_factory=lambda: Tally(0, 0.0, 0, 0))
    findings: list[Finding] = field(default_factory=list)
    #: The rows of `Hunt.verdicts`, for first builds and for retries with workarounds.
    verdicts: list[dict[Any, Any]] = field(default_factory=list)
    retries: list[dict[Any, Any]] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    kit_bugs: list[tuple[str, int, int]] = field(default_factory=list)
    run: HuntRun | None = None
    comparison: BaselineReport | None = None
    firings: list[Firing] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    support: list[OperatorSupport] = field(default_factory=list)

    @classmethod
    def of(cls, hunt: Hunt) -> "Contents":
        # The run is read first, so that one that has ended comes with all its results.
        run, findings = hunt.last_run(), hunt.findings()
        first, again = (hunt.verdicts(kind).fillna("").to_dict("records") for kind in (False, True))
        found = cls(hunt.tally(), findings, first, again, hunt.coverage(), hunt.kit_bugs(), run)
        found = replace(found, comparison=hunt.comparison(), firings=hunt.firings())
        return replace(found, warnings=hunt.warnings(), support=hunt.operator_support())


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

    def poll(self) -> bool:
        """Read the store if it has changed, and return whether it has."""
        before, now = self._stamp, self._stamp_now()
        if now == before:
            return False
        self._stamp = now
        # Opening a store checks the whole file, which is too slow to do at every poll.
        if not before or now.inode != before.inode or now.size < before.size:
            self.hunt = None
        if now.size:
            self.hunt = self.hunt or Hunt(self.path)
        self.contents = Contents.of(self.hunt) if self.hunt else Contents()
        return True

    def _stamp_now(self) -> _Stamp:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return _Stamp()
        except OSError as error:
            raise InputError(f"cannot open {self.path}: {error.strerror}") from None
        return _Stamp(status.st_ino, status.st_size, status.st_mtime)
