"""The results of a hunt's tasks. They are plain data, since they are sent between machines."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from kit.hunter.sources import GENERATED
from kit.runner.rows import duration
from kit.runner.signature import Signature, normalised
from kit.runner.target_spec import TargetSpec
from kit.semantics.verdict import Verdict


class Provenance(StrEnum):
    """How a failure stands to the hunt's baseline. Without a baseline, every failure is `NEW`."""

    NEW = "new"
    #: Only the baseline fails. The occurrence describes the baseline's build.
    FIXED = "fixed"
    #: The baseline fails too, though perhaps in another way.
    SHARED = "shared"
    #: It is a known fault of TVM, which the program meets only after the own passes or the patch.
    EXPOSED = "exposed"
    #: The baseline does not support the program, or a filter excused its failure.
    UNCOMPARED = "uncompared"
    #: The program is unsupported, and yet the baseline builds it.
    DROPPED = "dropped"


@dataclass(frozen=True)
class Occurrence:
    """One failure of one program, attributed to one cause."""

    #: All failures that seem to come from one fault have the same cause.
    cause: str
    #: The build that shows it, with workarounds for the other known faults.
    spec: TargetSpec
    verdict: str
    stage: str | None
    message: str
    known: str | None = None
    provenance: Provenance = Provenance.NEW
    #: The program that failed, if it is not the seed's own but one that followed a patch from it.
    program: str | None = None

    @property
    def signature(self) -> Signature:
        """The failure's signature, recovered from its message, since a store keeps no symptom."""
        is_error = self.verdict == Verdict.ERROR
        return Signature(Verdict(self.verdict), self.stage, normalised(self.message) * is_error)


class Unexamined(NamedTuple):
    """A stored occurrence with its id, and the seed, text and size of its program."""

    number: int
    seed: int
    text: str
    nodes: int
    occurrence: Occurrence


class Activity(StrEnum):
    COMPILE = "compile"
    RUN = "run"


@dataclass(frozen=True)
class Slowdown:
    """A program that takes longer to compile or to run than on a gate's baseline."""

    seed: int
    activity: Activity
    spec: TargetSpec
    #: Each side's best time.
    ms: float
    baseline_ms: float
    #: None while it is only suspected.
    is_confirmed: bool | None = None

    @property
    def ratio(self) -> float:
        return self.ms / self.baseline_ms

    def as_json(self) -> dict[str, Any]:
        build = {"target": self.spec.base, "options": dict(self.spec.overrides)}
        times = {"ms": self.ms, "baseline_ms": self.baseline_ms, "ratio": self.ratio}
        return {"seed": self.seed, "activity": self.activity.value} | build | times

    def __str__(self) -> str:
        what = f"Seed {self.seed} takes {self.ratio:.1f}× as long to {self.activity}"
        return f"{what} on {self.spec.base}: {duration(self.baseline_ms)} → {duration(self.ms)}"


@dataclass(frozen=True)
class SeedResult:
    seed: int
    settings: dict[str, Any]
    #: The program's text, with its input sets. None if no program could be made.
    text: str | None = None
    nodes: int | None = None
    #: Rows for the store's table `results`.
    results: list[dict[str, Any]] = field(default_factory=list)
    occurrences: list[Occurrence] = field(default_factory=list)
    slowdowns: list[Slowdown] = field(default_factory=list)
    #: Counts by kind ("nestings" or "operators") and the pair that `kit.Coverage` counts.
    coverage: dict[tuple[str, str, str], int] = field(default_factory=dict)
    #: For each pass that ran to its end, whether it changed the program in any build.
    changes: dict[str, bool] = field(default_factory=dict)
    #: Why the program was not built, if it was not.
    skipped: str | None = None
    #: The traceback, if the kit itself failed.
    kit_bug: str | None = None
    source: str = GENERATED
    #: The operator whose sample it is. None for a generated program, and for a chain of operators.
    operator: str | None = None


class Status(StrEnum):
    CONFIRMED = "confirmed"
    FLAKY = "flaky"
    SHORTCUT_ONLY = "only with the shortcut"
    NOT_REPRODUCED = "not reproduced"
    KIT_BUG = "kit bug"
    WAITING = "waiting"
    #: It is not examined, since the catalogue already has a smallest program for its fault.
    KNOWN = "known"

    @property
    def is_steady(self) -> bool:
        """Whether the failure can be relied on. Only such a finding turns a comparison red."""
        return self in (Status.CONFIRMED, Status.SHORTCUT_ONLY)

    @property
    def is_final(self) -> bool:
        """Whether triage is over. If not, another occurrence may give a better status."""
        return self in (Status.CONFIRMED, Status.FLAKY, Status.SHORTCUT_ONLY)


@dataclass(frozen=True)
class Triage:
    """The result of confirming and reducing one occurrence."""

    status: Status
    #: It holds the build and the failure of the reduced program, `text`.
    occurrence: Occurrence
    text: str
    nodes: int
    #: The outcome on the hunted TVM, and on every other installed TVM, by label.
    versions: dict[str, str] = field(default_factory=dict)
    #: The files of `kit.export`, by name.
    files: dict[str, str] = field(default_factory=dict)
