"""Finding the first pass that fails, makes the IR ill-formed or changes the value.

The value after one of the user's passes is what TVM's own pipeline makes of the module there. The
value after a pass of that pipeline is what comes of going on with only the passes that lower.
A pass is called guilty only on the strength of such builds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from kit.backends.build import Build
from kit.reproduce.passes.record import Trace
from kit.reproduce.signature import signature_of
from kit.reproduce.suspects import Pass, keeping, passes_in, suspects_among, without
from kit.runner.rows import Row
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import (
    passes_where,
)

#: Builds and runs the program again, otherwise.
Attempt: TypeAlias = Callable[[Build], Row]

_UNFUSED = {"relay.FuseOps.max_depth": 1}


@dataclass(frozen=True, eq=False)
class Blame:
    """`headline` is the finding in a sentence, and `evidence` is what was seen."""

    headline: str
    evidence: tuple[str, ...] = ()
    guilty: Pass | None = None
    #: Where none is shown to be guilty, the pass to look at first.
    suspect: Pass | None = None
    #: The build without the guilty pass, if that was seen to pass.
    control: Build | None = field(default=None, repr=False)
    #: Whether the fault was gone when its build was traced or repeated.
    vanished: bool = False

    @property
    def shown(self) -> Pass | None:
        return self.guilty or self.suspect


def blame(row: Row, trace: Trace, attempt: Attempt) -> Blame:
    assert trace.target.build
    return _Inquiry(row, trace, trace.target.build, attempt).blame()


class _Inquiry:
    def __init__(self, row: Row, trace: Trace, build: Build, attempt: Attempt) -> None:
        self._row = row
        self._trace = trace
        self._build = build
        self._attempt = attempt
        self._tried: list[tuple[Build, Row]] = []
        self._passes = passes_in(trace.steps, build)
        self._suspects = suspects_among(self._passes)

    def blame(self) -> Blame:
        row, failure = self._row, self._trace.failure
        if row.stage != stages.RUN and not (failure and failure.stage == row.stage):
            change = "moves" if failure else "vanishes"
            headline = f"The fault {change} when the build is traced, so there is no diff to show."
            return Blame(headline, (f"Untraced, it is {_outcome(row)}.",), vanished=True)
        if row.stage == stages.RUN and not self._shows(again := self._try(self._build)):
            headline = "The fault comes and goes, so no pass can be named."
            evidence = f"The very same build, run again, is {_outcome(again)}."
            return Blame(headline, (evidence,), vanished=True)
        failed = next(
            (each for each in self._passes if each.failed and row.stage != stages.RUN), None
        )
        return self._ill_forming() or (self._failing(failed) if failed else self._changing())

    def _ill_forming(self) -> Blame | None:
        """TVM's passes leave harmless flaws too, so the fault must go with the pass."""
        for each in self._passes:
            if each.flaw and each.optional and not self._shows(self._try_without(each)):
                found = f"TVM's checker says: {each.flaw}"
                return self._blame_on(each, "makes the IR ill-formed", found)
        return None

    def _failing(self, failed: Pass) -> Blame:
        evidence = []
        if (stage := self._row.stage) != failed.name:
            evidence.append(f"It fails while it runs {stage}.")
        given = failed.steps[0].before
        if given and given.flaw:
            maker = next((each.name for each in self._passes if each.flaw), "parsing")
            evidence.append(f"What it is given has been ill-formed since {maker}: {given.flaw}")
        earlier = [each for each in self._suspects if each is not failed]
        if trigger := self._first_to_show(earlier, also=[failed]):
            evidence.append(f"It does not fail until {trigger.name} has changed the module.")
        return self._blame_on(failed, "fails", *evidence)

    def _changing(self) -> Blame:
        asked = [each for each in self._suspects if each.place is not None]
        usual = [each for each in self._passes if each.place is None]
        first = self._first_to_show(self._suspects)
        guilty = first if first in asked else self._first_to_show(asked, also=usual) or first
        evidence = ["The module is right before this pass, and wrong after it."]
        if first and first is not guilty:
            evidence.append(f"The fault also needs {first.name}, of TVM's own pipeline.")
        if not guilty:
            # The user may have asked for a lowering pass, which can then be left out too.
            lowering = [x for x in self._passes if x.place is not None and not x.optional]
            guilty, evidence = self._needed_for_it() or self._first_needed(lowering[::-1]), []
        if not guilty:
            return self._beyond_the_suspects()
        verdict, stage = self._row.verdict, self._row.stage
        wrong_value = verdict is Verdict.MISMATCH
        deed = "changes the value" if wrong_value else f"leads to the {verdict} in {stage}"
        return self._blame_on(guilty, deed, *evidence)

    def _first_to_show(self, suspects: Sequence[Pass], also: Sequence[Pass] = ()) -> Pass | None:
        """Bisects, once the build with none of them passes. One that fails otherwise is skipped."""

        def through(count: int) -> Row:
            return self._try(keeping([*suspects[:count], *also], self._passes, self._build))

        if not suspects or not _succeeds(through(0)):
            return None
        good, bad = 0, len(suspects)
        open_ = list(range(1, bad))
        while open_:
            count = open_.pop(len(open_) // 2)
            if self._shows(row := through(count)):
                bad = count
            elif _succeeds(row):
                good = count
            open_ = [each for each in open_ if good < each < bad]
        if bad - good == 1 and self._shows(through(bad)):
            return suspects[good]
        return self._first_needed(suspects[good:bad])

    def _needed_for_it(self) -> Pass | None:
        """For when the plainest build fails in a way of its own, and so says nothing."""
        if self._shows(self._try(self._plainest)):
            return None
        return self._first_needed(self._suspects)

    def _first_needed(self, suspects: Sequence[Pass]) -> Pass | None:
        """The first without which the build succeeds."""
        return next((each for each in suspects if _succeeds(self._try_without(each))), None)

    def _beyond_the_suspects(self) -> Blame:
        plainest, row = self._plainest, self._row
        if not self._shows(plain := self._try(plainest)):
            evidence = (
                f"With every optional pass left out, the run is {_outcome(plain)}.",
                "No single pass takes the fault away with it.",
            )
            return Blame("No one pass can be blamed.", evidence)
        still = "With every optional pass left out, the fault is still there."
        if plainest.needs_relay and (fusion := self._first_of(["FuseOps"])):
            unfused = replace(self._build, config={**self._build.config, **_UNFUSED})
            if _succeeds(self._try(unfused)):
                cure = "With one operator to a kernel (relay.FuseOps.max_depth=1), it is gone."
                return Blame("FuseOps makes the kernel that is at fault.", (still, cure), fusion)
        if plainest.target["kind"] == "llvm" and plainest.target.get("opt-level") != 0:
            unoptimised = replace(plainest, target={**plainest.target, "opt-level": 0})
            if _succeeds(self._try(unoptimised)):
                headline = "No pass of TVM's is to blame: the fault shows only when LLVM optimises."
                return Blame(headline, (still, "At LLVM's opt level 0, it is gone."))
        writers = passes_where(plainest.language, lambda facts: facts.writes_kernels)
        writer = self._first_of(writers) if row.verdict is Verdict.MISMATCH else None
        if row.stage != stages.RUN:
            return Blame(f"Every pass ends well, and then {row.stage} fails.", (still,))
        headline = "No optimisation is to blame."
        where = "It fails without any, so the fault is in how it is read, lowered or run."
        advice = (
            (f"The diff is that of {writer.name}, which writes the kernels.",) if writer else ()
        )
        return Blame(headline, (where, *advice), suspect=writer)

    def _blame_on(self, guilty: Pass, deed: str, *evidence: str) -> Blame:
        control = None
        if guilty.optional and (build := without([guilty], self._build)) != self._build:
            row = self._try(build)
            evidence = (*evidence, f"Without it alone, the run is {_outcome(row)}.")
            control = build if _succeeds(row) else None
        return Blame(f"{guilty.name} {deed}.", evidence, guilty, control=control)

    @property
    def _plainest(self) -> Build:
        return keeping([], self._passes, self._build)

    def _first_of(self, names: Sequence[str]) -> Pass | None:
        return next((each for each in self._passes if each.name in names and each.changed), None)

    def _try_without(self, left_out: Pass) -> Row:
        return self._try(without([left_out], self._build))

    def _try(self, build: Build) -> Row:
        """A build holds dictionaries, so it cannot be a key."""
        for earlier, row in self._tried:
            if earlier == build:
                return row
        self._tried.append((build, row := self._attempt(build)))
        return row

    def _shows(self, row: Row) -> bool:
        return signature_of(row).matches(signature_of(self._row), across_builds=True)


def _succeeds(row: Row) -> bool:
    """An answer that is in doubt will do. A failure that has been excused will not."""
    return not row.verdict.is_fault and row.stage is None


def _outcome(row: Row) -> str:
    if not row.verdict.is_fault:
        return str(row.verdict)
    if row.verdict is Verdict.MISMATCH:
        return "a mismatch"
    return f"{'an' if row.verdict[0] in 'eo' else 'a'} {row.verdict} in {row.stage}"
