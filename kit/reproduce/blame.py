"""Finding the first pass that fails, makes the IR ill-formed or changes the value.

The value after one of the user's passes is found by running TVM's default pipeline on the module at
that point. The value after a pass of that pipeline is found by continuing with only the passes that
lower. A pass is called guilty only if such builds show it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from kit.backends.build import Build
from kit.backends.schedules.steps import is_primitive, recorded_steps
from kit.reproduce.passes.record import Trace
from kit.reproduce.passes.steps import Step
from kit.reproduce.suspects import Pass, keeping, passes_in, suspects_among, without
from kit.runner.attribution import is_same_failure
from kit.runner.rows import Row
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import passes_where

#: Builds and runs the program again, with another build.
Attempt: TypeAlias = Callable[[Build], Row]

_UNFUSED = {"relay.FuseOps.max_depth": 1}
_STAGE_PHRASES = {
    stages.PARSE: "while parsing",
    stages.CODEGEN: "in code generation",
    stages.JIT: "while loading the executable",
    stages.RUN: "at run time",
    stages.ROUND_TRIP: "while parsing the printed module",
}


@dataclass(frozen=True, eq=False)
class Blame:
    """The cause of a failure. `headline` states it, and `evidence` lists what was seen."""

    headline: str
    evidence: tuple[str, ...] = ()
    guilty: Pass | None = None
    #: The pass to look at first, if none is shown to be guilty.
    suspect: Pass | None = None
    #: The build without the guilty pass, if that build succeeded.
    control: Build | None = field(default=None, repr=False)
    #: Whether the failure disappeared when its build was traced or repeated.
    vanished: bool = False
    #: Whether a model's importer is at fault, or None if that is unknown or there is no importer.
    is_importers: bool | None = None

    @property
    def shown(self) -> Pass | None:
        return self.guilty or self.suspect


class BlameSearch:
    def __init__(self, row: Row, trace: Trace, attempt: Attempt) -> None:
        self._row = row
        self._trace = trace
        self._build = trace.target.tvm_build
        self._attempt = attempt
        self._tried: list[tuple[Build, Row]] = []
        self._passes = passes_in(trace.steps, self._build)
        self._suspects = suspects_among(self._passes)

    def blame(self) -> Blame:
        row, failure = self._row, self._trace.failure
        if row.stage != stages.RUN and not (failure and failure.stage == row.stage):
            change = "moves to another stage" if failure else "disappears"
            headline = f"The failure {change} when the passes are traced, so no pass can be named."
            return Blame(headline, (f"Untraced, the result is {_outcome(row)}.",), vanished=True)
        if row.stage == stages.RUN and not self._shows(again := self._try(self._build)):
            headline = "The failure is intermittent, so no pass can be named."
            evidence = f"When the same build is repeated, the result is {_outcome(again)}."
            return Blame(headline, (evidence,), vanished=True)
        failed = [pass_ for pass_ in self._passes if pass_.failed and row.stage != stages.RUN]
        return self._ill_forming() or (self._failing(failed[0]) if failed else self._changing())

    def _ill_forming(self) -> Blame | None:
        """Blame a pass that makes the IR ill-formed, if the failure disappears without it."""
        for pass_ in self._passes:
            if pass_.flaw and pass_.optional and not self._shows(self._try_without(pass_)):
                found = f"TVM's well-formedness checker says: {pass_.flaw}"
                return self._blame_on(pass_, "makes the IR ill-formed", found)
        return None

    def _failing(self, failed: Pass) -> Blame:
        evidence = []
        if (stage := self._row.stage) != failed.name:
            evidence.append(f"The failure is in {stage}, which this pass runs.")
        given = failed.steps[0].before
        if given and given.flaw:
            maker = next((pass_.name for pass_ in self._passes if pass_.flaw), "parsing")
            evidence.append(f"The pass's input has been ill-formed since {maker}: {given.flaw}")
        earlier = [pass_ for pass_ in self._suspects if pass_ is not failed]
        if trigger := self._first_to_show(earlier, also=[failed]):
            evidence.append(f"The pass fails only after {trigger.name} has changed the module.")
        return self._blame_on(failed, "fails", *evidence)

    def _changing(self) -> Blame:
        asked = [pass_ for pass_ in self._suspects if pass_.place is not None]
        usual = [pass_ for pass_ in self._passes if pass_.place is None]
        first = self._first_to_show(self._suspects)
        guilty = first if first in asked else self._first_to_show(asked, also=usual) or first
        evidence = ["The module is correct before this pass, and incorrect after it."]
        if guilty and not guilty.changed:
            evidence = ["This pass leaves the module as it is, so look at what its file registers."]
        if first and first is not guilty:
            evidence.append(f"The failure also needs {first.name}, from TVM's default pipeline.")
        if not guilty:
            # The user may have asked for a lowering pass, which can then be left out too.
            lowering = [own for own in self._passes if own.place is not None and not own.optional]
            guilty, evidence = self._needed_suspect() or self._first_needed(lowering[::-1]), []
        if not guilty:
            return self._without_a_guilty_pass()
        is_wrong = self._row.verdict is Verdict.MISMATCH
        effect = "changes the result" if is_wrong else f"leads to {_outcome(self._row)}"
        return self._blame_on(guilty, effect, *evidence)

    def _first_to_show(self, suspects: Sequence[Pass], also: Sequence[Pass] = ()) -> Pass | None:
        """Bisect for the first suspect that causes the failure, skipping unrelated failures."""

        def through(count: int) -> Row:
            return self._try(keeping([*suspects[:count], *also], self._passes, self._build))

        if not suspects or not _succeeds(through(0)):
            return None
        good, bad = 0, len(suspects)
        untried = list(range(1, bad))
        while untried:
            count = untried.pop(len(untried) // 2)
            if self._shows(row := through(count)):
                bad = count
            elif _succeeds(row):
                good = count
            untried = [other for other in untried if good < other < bad]
        if bad - good == 1 and self._shows(through(bad)):
            return suspects[good]
        return self._first_needed(suspects[good:bad])

    def _needed_suspect(self) -> Pass | None:
        """Leave out one suspect at a time, unless the failure needs no optional pass."""
        if self._shows(self._try(self._plainest)):
            return None
        return self._first_needed(self._suspects)

    def _first_needed(self, suspects: Sequence[Pass]) -> Pass | None:
        """Return the first suspect without which the build succeeds."""
        return next((pass_ for pass_ in suspects if _succeeds(self._try_without(pass_))), None)

    def _without_a_guilty_pass(self) -> Blame:
        plainest, row = self._plainest, self._row
        if not self._shows(plain := self._try(plainest)):
            evidence = (
                f"With every optional pass left out, the result is {_outcome(plain)}.",
                "The failure remains when any single pass is left out.",
            )
            return Blame("No single pass can be blamed.", evidence)
        still = "With every optional pass left out, the failure remains."
        if plainest.needs_relay and (fusion := self._first_of(["FuseOps"])):
            unfused = replace(self._build, config={**self._build.config, **_UNFUSED})
            if _succeeds(self._try(unfused)):
                cure = "With fusion off (relay.FuseOps.max_depth=1), the failure disappears."
                return Blame("FuseOps creates the faulty kernel.", (still, cure), fusion)
        if plainest.target["kind"] == "llvm" and plainest.target.get("opt-level") != 0:
            unoptimised = replace(plainest, target={**plainest.target, "opt-level": 0})
            if _succeeds(self._try(unoptimised)):
                headline = "No TVM pass is to blame: the failure shows only when LLVM optimises."
                return Blame(headline, (still, "The failure disappears at LLVM's opt level 0."))
        writers = passes_where(plainest.language, lambda facts: facts.writes_kernels)
        writer = self._first_of(writers) if row.verdict is Verdict.MISMATCH else None
        if row.stage != stages.RUN:
            return Blame(f"Every pass succeeds, but TVM fails {stage_phrase(row.stage)}.", (still,))
        where = "No optional pass is needed, so the bug is in parsing, lowering or the runtime."
        advice = [f"Look first at {writer.name}, which generates the kernels."] if writer else []
        return Blame("No optimisation is to blame.", (where, *advice), suspect=writer)

    def _blame_on(self, guilty: Pass, effect: str, *evidence: str) -> Blame:
        control = None
        if guilty.optional and (build := without([guilty], self._build)) != self._build:
            row = self._try(build)
            evidence = (*evidence, f"With only this pass left out, the result is {_outcome(row)}.")
            control = build if _succeeds(row) else None
        return Blame(f"{guilty.name} {effect}.", evidence, guilty, control=control)

    @property
    def _plainest(self) -> Build:
        return keeping([], self._passes, self._build)

    def _first_of(self, names: Sequence[str]) -> Pass | None:
        return next((ran for ran in self._passes if ran.name in names and ran.changed), None)

    def _try_without(self, left_out: Pass) -> Row:
        return self._try(without([left_out], self._build))

    def _try(self, build: Build) -> Row:
        """Run a build once. Rows are cached in a list, because a build is not hashable."""
        for earlier, row in self._tried:
            if earlier == build:
                return row
        self._tried.append((build, row := self._attempt(build)))
        return row

    def _shows(self, row: Row) -> bool:
        return is_same_failure(row, self._row)


def schedule_blame(row: Row, trace: Trace | None) -> Blame:
    """Describe a failure that needs the schedule. `trace` is that of the row's steps."""
    name, steps = row.guilty_pass or "", recorded_steps(row.steps)
    ran = [step for step in trace.steps if step.name == name] if trace else []
    guilty = Pass(name, tuple(ran[-1:]) or (Step(name),), None, optional=True)
    if row.stage == name:
        headline, evidence = f"{name} fails.", []
    else:
        is_wrong = row.verdict is Verdict.MISMATCH
        headline = f"{name} {'changes the result' if is_wrong else f'leads to {_outcome(row)}'}."
        evidence = ["TVM accepts every step, and the failure is not there without the schedule."]
    if steps and is_primitive(name):
        count = sum(step.transforms for step in steps)
        evidence.append(f"The failure first shows at step {count}: {steps[-1].code}")
    return Blame(headline, tuple(evidence), guilty)


def _succeeds(row: Row) -> bool:
    """Whether a build succeeded. An uncertain result counts, but a filtered failure does not."""
    return not row.verdict.is_fault and row.stage is None


def stage_phrase(stage: str | None) -> str:
    name = (stage or "").replace(stages.WELL_FORMED, "the well-formedness check")
    return _STAGE_PHRASES.get(name, f"in {name}")


def _outcome(row: Row) -> str:
    if not row.verdict.is_fault:
        return "correct" if row.verdict is Verdict.OK else str(row.verdict)
    if row.verdict is Verdict.MISMATCH:
        return "wrong"
    return f"{'an' if row.verdict[0] in 'eo' else 'a'} {row.verdict} {stage_phrase(row.stage)}"
