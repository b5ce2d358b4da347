"""What a hunt's tasks give back. All of it is plain data, since it crosses machines."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from kit.runner.signature import Signature, normalised
from kit.runner.target_spec import TargetSpec
from kit.semantics.verdict import Verdict


@dataclass(frozen=True)
class Occurrence:
    """One failure of one program, put down to one cause."""

    #: The same text for all failures that seem to be one fault.
    cause: str
    #: The build that shows it, with other known faults stepped around.
    spec: TargetSpec
    verdict: str
    stage: str | None
    message: str
    known: str | None = None

    @property
    def signature(self) -> Signature:
        """A store keeps no symptom, but the message of an error is TVM's own text."""
        is_error = self.verdict == Verdict.ERROR
        return Signature(Verdict(self.verdict), self.stage, normalised(self.message) * is_error)


@dataclass(frozen=True)
class SeedResult:
    """All that came of one seed."""

    seed: int
    settings: dict[str, Any]
    #: Relay text, with its input sets. None if no program could be made.
    text: str | None = None
    nodes: int | None = None
    #: With the columns of the store's table `results`.
    results: list[dict[str, Any]] = field(default_factory=list)
    occurrences: list[Occurrence] = field(default_factory=list)
    #: Counts by kind ("nestings" or "operators") and the pair that `kit.Coverage` counts.
    coverage: dict[tuple[str, str, str], int] = field(default_factory=dict)
    #: Why no TVM got to build it, if none did.
    skipped: str | None = None
    #: The traceback, if the kit itself failed.
    kit_bug: str | None = None


class Status(StrEnum):
    CONFIRMED = "confirmed"
    FLAKY = "flaky"
    SHORTCUT_ONLY = "only with the shortcut"
    NOT_REPRODUCED = "not reproduced"
    KIT_BUG = "kit bug"
    WAITING = "waiting"

    @property
    def is_final(self) -> bool:
        """Otherwise another sighting may do better."""
        return self in (Status.CONFIRMED, Status.FLAKY, Status.SHORTCUT_ONLY)


@dataclass(frozen=True)
class Triage:
    """What came of a closer look at one sighting."""

    status: Status
    #: With the build and the failure of `text`.
    occurrence: Occurrence
    text: str
    nodes: int
    #: The outcome on the hunted TVM, and on each other that is installed, by their labels.
    versions: dict[str, str] = field(default_factory=dict)
    #: By name, those of `kit.export`.
    files: dict[str, str] = field(default_factory=dict)
