"""What each call of `kit.hunt` records about itself, so that any process can tell how it stands."""

import os
import platform
import time
from dataclasses import dataclass, field
from enum import StrEnum

import psutil

#: A running hunt updates its record this often, and is taken to be dead after a longer silence.
UPDATE_SECONDS, _SILENT_SECONDS = 2, 30


class RunPhase(StrEnum):
    STARTING = "starting"
    NO_WORKERS = "no workers"
    HUNTING = "hunting"
    #: It wants no more programs, and only findings are left to examine.
    EXAMINING = "examining"
    DONE = "done"
    STOPPED = "stopped"
    FAILED = "failed"
    #: Its process ended without a word. This is never stored.
    KILLED = "killed"

    @property
    def is_running(self) -> bool:
        return self not in (RunPhase.DONE, RunPhase.STOPPED, RunPhase.FAILED, RunPhase.KILLED)


@dataclass(frozen=True)
class HuntRun:
    """The part of a hunt that one call runs. It is a row of the store's table `runs`."""

    #: The limits that the call was given.
    count: int | None
    minutes: float | None
    host: str = field(default_factory=platform.node)
    process: int = field(default_factory=os.getpid)
    #: In seconds since 1970.
    started: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    phase: RunPhase = RunPhase.STARTING
    #: How many findings are being examined, or are queued for it.
    examining: int = 0

    @property
    def phase_now(self) -> RunPhase:
        """The recorded phase, or `KILLED` if the hunt cannot still be in it."""
        is_silent = time.time() - self.updated > _SILENT_SECONDS
        if self.phase.is_running and (is_silent or self._has_lost_its_process):
            return RunPhase.KILLED
        return self.phase

    @property
    def _has_lost_its_process(self) -> bool:
        if self.host != platform.node():
            return False
        try:
            return psutil.Process(self.process).status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)

    def fraction_done(self, programs: int) -> float:
        by_count = programs / self.count if self.count else 0
        by_time = (self.updated - self.started) / 60 / self.minutes if self.minutes else 0
        return min(1, max(by_count, by_time))
