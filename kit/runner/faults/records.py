"""The known faults of TVM. Each is a folder of `catalogue/`, with `fault.toml` and a program.

An entry states the fault's trigger, its symptom and its workaround. `search.py` names a fault
only when all three are confirmed. An importer's fault has no workaround, and `models.py` names it.
"""

import functools
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from kit.backends.build import Build
from kit.backends.operator_rewrites import Calls, OperatorRewrite
from kit.backends.program_rewrites import rewritten
from kit.backends.styles.names import checked_style
from kit.errors import InputError
from kit.formats.model_calls import ModelCalls
from kit.formats.registry import MODEL_FORMATS, text_file_of
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.triggers import Trigger, matching_calls
from kit.runner.faults.wrong_results import WrongResult
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.semantics.typed import TypedProgram
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.symptoms import Died

_CATALOGUE = Path(__file__).parents[1] / "catalogue"


class FaultKind(StrEnum):
    BUG = "bug"
    #: TVM does not implement something, and says so with an error.
    MISSING_FEATURE = "missing feature"


@dataclass(frozen=True)
class SymptomPattern:
    #: The possible verdicts. The minimal program gets the first.
    verdicts: list[Verdict]
    #: Regular expressions: for the whole stage, and for any part of an error or a crash.
    stage: str = ".*"
    message: str = ""
    #: A regular expression for TVM's innermost function, where a crash leaves a backtrace.
    function: str = ""
    #: Operators and kinds of node, of which the program must have one, if any are listed.
    uses: list[str] = field(default_factory=list)
    #: Passes of which the build must have been asked for one, if any are listed.
    passes: list[str] = field(default_factory=list)
    #: The values of `Build.executor` on which the fault can occur.
    executors: list[str] = field(default_factory=lambda: ["relax"])
    #: Whether the message alone identifies the fault.
    conclusive: bool = False

    def fits(self, row: Row, program: Subject, build: Build) -> bool:
        function = row.symptom.function if isinstance(row.symptom, Died) else ""
        return (
            row.verdict in self.verdicts
            and self.allows(program, build)
            and any(re.fullmatch(self.stage, stage) for stage in stages.within(row.stage or ""))
            and (bool(row.mismatch) or re.search(self.message, str(row.symptom)) is not None)
            and (not function or re.search(self.function, function) is not None)
        )

    def allows(self, program: Subject, build: Build) -> bool:
        """Whether the parts that do not depend on the failure hold."""
        return (
            build.executor in self.executors
            and (not self.passes or not set(self.passes).isdisjoint(build.pass_names))
            and (not self.uses or not program.constructs.isdisjoint(self.uses))
        )


@dataclass(frozen=True)
class Workaround:
    #: A phrase that completes the sentence "Built ...".
    description: str
    disabled_passes: list[str] = field(default_factory=list)
    operator_rewrites: list[OperatorRewrite] = field(default_factory=list)
    rewrites: list[str] = field(default_factory=list)
    #: The styles of lowering to add, and those to drop.
    style: list[str] = field(default_factory=list)
    without_style: list[str] = field(default_factory=list)
    #: See `Build.wraps_closures`.
    wraps_closures: bool = False
    #: See `Build.hides_scalars`.
    hides_scalars: bool = False
    #: Passes to run after the user's own.
    passes: list[str] = field(default_factory=list)
    #: Options of the pass context.
    config: dict[str, Any] = field(default_factory=dict)
    #: The Relay opt level to use in place of the requested one.
    opt_level: int | None = None

    def changes(self, program: Subject) -> bool:
        """Return False if this rewrites only calls or constructs that the program does not have."""
        if not isinstance(program, TypedProgram):  # An external module cannot be rewritten.
            return not (self.operator_rewrites or self.rewrites or self.wraps_closures)
        if self.operator_rewrites:
            return bool(matching_calls(program, self.operator_rewrites))
        return not self.rewrites or rewritten(program, self.rewrites) is not program

    def applied_to(self, build: Build) -> Build:
        new = (one for one in self.operator_rewrites if one not in build.operator_rewrites)
        return replace(
            build.without_passes(*self.disabled_passes),
            operator_rewrites=(*build.operator_rewrites, *new),
            rewrites=tuple(dict.fromkeys([*build.rewrites, *self.rewrites])),
            style=checked_style({*build.style, *self.style} - {*self.without_style}),
            wraps_closures=build.wraps_closures or self.wraps_closures,
            hides_scalars=build.hides_scalars or self.hides_scalars,
            passes=(*build.passes, *self.passes),
            config={**build.config, **self.config},
            opt_level=build.opt_level if self.opt_level is None else self.opt_level,
        )


@dataclass(frozen=True, eq=False)
class KnownFault:
    name: str
    description: str
    #: The releases on which it has been seen. It is looked for on every version.
    versions: list[str]
    #: The target on which its minimal program shows it.
    target: str
    trigger: Trigger
    signature: SymptomPattern
    #: This applies only if the signature allows a mismatch.
    wrong_result: WrongResult
    #: None if no workaround is known. The signature must then be conclusive.
    workaround: Workaround | None
    kind: FaultKind = FaultKind.BUG
    #: The entries that were merged into this one. Stores and users' code may still name them.
    former_names: list[str] = field(default_factory=list)
    #: Its page in TVM's tracker. None where no report was found.
    report: str | None = None
    #: Whether a hunt has found it.
    hunted: bool = False
    #: The options of `kit.target` that the minimal program needs, such as `opt_level`.
    options: dict[str, Any] = field(default_factory=dict)

    #: For a fault of an importer, the format of its models: "onnx" or "torch".
    importer: str | None = None

    def may_explain(self, evidence: FaultEvidence) -> bool:
        """Whether the fault's trigger is present, and it can cause this failure at this stage."""
        if self.importer or not self.signature.fits(
            evidence.row, evidence.case.program, evidence.build
        ):
            return False
        row = evidence.row
        if self.trigger.hazard:  # The guilty call is the site, so there is none in the program.
            kinds = self.wrong_result.kinds
            return self.trigger.is_in(evidence) and (not row.mismatch or row.mismatch in kinds)
        # A mismatch has no message and a crash says little, so their triggers must be visible.
        is_vague = row.mismatch or (row.verdict is Verdict.CRASH and not self.signature.uses)
        if (evidence.translation is None and is_vague) or not self.trigger.is_in(evidence):
            return False
        return not row.mismatch or self.wrong_result.is_possible(
            evidence, self.trigger.sites(evidence)
        )

    def explains(self, evidence: FaultEvidence, catalogue: Iterable["KnownFault"]) -> bool:
        """Whether the symptom is this fault's, including any wrong values that it predicts."""
        if not self.may_explain(evidence):
            return False
        if not self.wrong_result.computes:
            return True
        suspects = (fault for fault in catalogue if fault.may_explain(evidence))
        together = [mistake for fault in suspects for mistake in fault.wrong_result.computes]
        return self.wrong_result.is_exact(evidence, together)

    def explains_call(self, calls: ModelCalls, at: int, evidence: FaultEvidence) -> bool:
        """Whether this is an importer's fault, which makes a model fail so at that call."""
        row = evidence.row
        return bool(
            self.importer
            and self.signature.fits(row, evidence.case.program, evidence.build)
            and (not row.mismatch or self.wrong_result.admits(row))
            and self.trigger.is_at(calls, at, evidence.case.program)
        )

    def predicts(self, evidence: FaultEvidence) -> bool:
        """Whether this fault, whose workaround is not applied, explains a wrong result."""
        rewrites = self.workaround.operator_rewrites if self.workaround else []
        is_exposed = any(rewrite not in evidence.build.operator_rewrites for rewrite in rewrites)
        return bool(evidence.row.mismatch) and is_exposed and self.explains(evidence, ())

    @property
    def rewrites_the_program(self) -> bool:
        """Whether its workaround does, and so may merely keep a pass or a step from applying."""
        way = self.workaround
        return bool(way and (way.operator_rewrites or way.rewrites or way.wraps_closures))

    @property
    def program_path(self) -> Path:
        return _CATALOGUE / self.name / text_file_of(self.importer)

    def program(self) -> Subject:
        """Read the minimal program. Raises `InputError` if its framework is not installed."""
        reader = MODEL_FORMATS[self.importer] if self.importer else Program
        return reader.from_text(self.program_path.read_text("utf-8"), self.name)


@functools.cache
def known_faults() -> tuple[KnownFault, ...]:
    return tuple(map(_read, sorted(_CATALOGUE.glob("*/fault.toml"))))


def find_fault(name: str) -> KnownFault:
    """Return the known fault that has, or used to have, this name."""
    for fault in known_faults():
        if name in (fault.name, *fault.former_names):
            return fault
    raise InputError(f"There is no known fault {name!r}; `relay-lab faults` lists them.")


def with_workarounds(build: Build, faults: Iterable[KnownFault]) -> Build:
    for fault in faults:
        build = fault.workaround.applied_to(build) if fault.workaround else build
    return build


def working_around(target: Target, faults: Sequence[KnownFault]) -> Target:
    names = (*target.workarounds, *(fault.name for fault in faults))
    return replace(target, build=with_workarounds(target.tvm_build, faults), workarounds=names)


def _read(path: Path) -> KnownFault:
    entry = tomllib.loads(path.read_text(encoding="utf-8"))
    signature, workaround = entry.pop("signature"), entry.pop("step_around", None)
    trigger, wrong_result = entry.pop("trigger", {}), entry.pop("wrong_result", {})
    if (hazard := trigger.get("hazard")) and not workaround:
        description = f"without the schedule's calls that trigger {hazard}"
        workaround = {"description": description, "disabled_passes": [f"sch.{hazard}"]}
    rewrites = [OperatorRewrite(**table) for table in (workaround or {}).pop("respellings", [])]
    computes = [OperatorRewrite(**table) for table in wrong_result.pop("computes", [])]
    calls = [Calls(**table) for table in trigger.pop("calls", [])]
    return KnownFault(
        name=path.parent.name,
        kind=FaultKind(entry.pop("kind", FaultKind.BUG)),
        trigger=Trigger(calls=calls or computes or rewrites, **trigger),
        signature=SymptomPattern(list(map(Verdict, signature.pop("verdicts"))), **signature),
        wrong_result=WrongResult(computes=computes, **wrong_result),
        workaround=workaround and Workaround(operator_rewrites=rewrites, **workaround),
        **entry,
    )
