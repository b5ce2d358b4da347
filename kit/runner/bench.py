"""The rows of one program on one target: the run as asked, and one that steps around its faults."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.program import Program
from kit.runner.case import Case, worst
from kit.runner.control import controlled
from kit.runner.environment import Environment
from kit.runner.excuses import excused
from kit.runner.faults import Fault, known_faults, stepped_around
from kit.runner.host import host_cpu
from kit.runner.pool import Pool
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Checkpoint, Job, KitBug, Limits
from kit.runner.target import Target
from kit.runner.trial import try_build, with_outcome
from kit.runner.vetting import missing_spelling


@dataclass(frozen=True)
class Bench:
    """Where, and within what limits, programs are run."""

    pool: Pool
    limits: Limits
    checkpoint: Checkpoint
    timed: bool
    #: None leaves it to the length of a run.
    repeats: int | None = None
    catalogue: tuple[Fault, ...] = field(default_factory=known_faults)
    #: Whether programs may share a process. One that may have met another's damage runs again.
    sharing: bool = False

    def rows(self, case: Case, target: Target) -> list[Row]:
        if case.reading and not case.reading.first_order_result:
            result = case.reading.signature.result
            message = f"@main gives {result}, and only tensors and tuples of them can be judged"
            return [_unsupported(case, target, message)]
        if target.build is None:
            with self.pool.busy(self.checkpoint):
                return [_reference_row(case, target)]
        try:
            asked = self.attempt(case, target, target.build)
        except Unsupported as gap:
            return [_unsupported(case, target, str(gap))]
        rows = self._stepping_around(case, target, target.build, asked)
        if case.program.as_given:
            return rows if rows[1:] else self._through_reading(case, target, target.build, rows[0])
        if (asked.verdict, asked.stage, rows[0].known) == (Verdict.ERROR, "parse", None):
            return [self._refused(case, target, target.build, asked)]
        return rows

    def attempt(self, case: Case, target: Target, build: Build) -> Row:
        """The row of that one build, with no fault stepped around. Raises `Unsupported`."""
        try:
            row = self._judged_row(case, target, build)
        except Unsupported:
            if not (build.needs_relay and build.passes):
                raise
            # The passes come first. They may fail, or remove what the executor lacks.
            row = self._judged_row(case, target, replace(build, despite_gaps=True))
            if row.verdict.is_fault and row.stage not in build.passes:
                raise
        # Fast-math may regroup sums and disregard NaN, so no error bound holds under it.
        if row.verdict is Verdict.MISMATCH and build.fast_math and case.has_floats:
            strict = replace(self, timed=False).attempt(case, target, build.without_fast_math())
            if not strict.verdict.is_fault:
                mode = "mixed precision" if "ToMixedPrecision" in build.passes else "fast-math"
                message = f"Differs only under {mode}, whose rules may allow it: {row.message}"
                return replace(row, verdict=Verdict.INCONCLUSIVE, stage=None, message=message)
        return row

    def judged(self, case: Case, target: Target, build: Build | None = None) -> Case:
        """With a control's results as its expected values, if it has no others."""
        build = build or target.build
        if case.judge or case.control_failure or not case.runs or not build:
            return case
        return controlled(case, build, target.environment, self._started)

    def _judged_row(self, case: Case, target: Target, build: Build) -> Row:
        input_sets = [run.inputs for run in case.runs]
        with self.pool.busy(self.checkpoint):
            script = case.program.script(build, input_sets, target.environment.release)
        case = self.judged(case, target, build)
        row = self._script_row(case, target, build, script)
        if row.verdict.is_fault and case.program.as_given:
            row = excused(row, case, build, target.environment)
        elif not (row.message or case.vouched_for):
            row = replace(row, message=_on_control(case))
        return row if row.run_ms is None else replace(row, timing=target.timing)

    def _script_row(self, case: Case, target: Target, build: Build, script: str) -> Row:
        alone = partial(self.pool.alone, self.checkpoint) if self.timed else None
        with (
            self.pool.borrow(target.environment, self.checkpoint) as worker,
            worker.job(script, self.limits, self.checkpoint, self.sharing) as job,
        ):
            row = replace(_blank_row(case, target), tvm=worker.tvm, llvm=worker.llvm)
            row = try_build(case, build, job, replace(row, judge=case.judge), alone, self.repeats)
            job.keep = self.sharing and leaves_process_sound(row) and not case.undefined_runs
        if job.predecessors and not (job.keep or self.foretold(row, case, build)):
            return self._script_row(case, target, build, script)
        return row

    def foretold(self, row: Row, case: Case, build: Build) -> bool:
        """Such a failure needs no fresh process to show that it is the program's own."""
        return any(fault.foretells(row, case.program, build) for fault in self.catalogue)

    @contextmanager
    def _started(self, environment: Environment, script: str) -> Iterator[Job]:
        with (
            self.pool.borrow(environment, self.checkpoint) as worker,
            worker.job(script, self.limits, self.checkpoint) as job,
        ):
            yield job

    def _refused(self, case: Case, target: Target, build: Build, asked: Row) -> Row:
        """TVM infers types as it parses, but the blame is the kit's unless shown otherwise."""
        environment = target.environment
        module = case.program.relax_for(build, environment.release)
        if environment == Environment() or module is None:
            raise KitBug(f"TVM refuses the kit's module for {asked.program}:\n{asked.message}")
        if missing := missing_spelling(environment, module):
            return _unsupported(case, target, f"TVM {asked.tvm} has no {missing}")
        # This raises if the kit's own TVM refuses the module too.
        replace(self, timed=False).rows(case, Target(target.name, "", Build({"kind": "llvm"})))
        return asked

    def past_known_faults(self, case: Case, target: Target, asked: Row) -> tuple[list[Fault], Row]:
        """The faults that were stepped around, and the last row, which may still be a failure."""
        return self._rounds(case, target, asked)[-1]

    def _rounds(self, case: Case, target: Target, asked: Row) -> list[tuple[list[Fault], Row]]:
        """One fault can hide another, so suspects are added until it passes or none is left."""
        assert target.build
        faults: list[Fault] = []
        row, build = asked, target.build
        rounds = [(faults, row)]
        while row.verdict.is_fault:
            others = (each for each in self.catalogue if each.step_around and each not in faults)
            suspects = [fault for fault in others if fault.may_explain(row, case.program, build)]
            if not suspects:
                break
            faults = faults + suspects
            row = self.attempt(case, target, stepped_around(build, faults))
            rounds.append((faults, row))
        return rounds

    def beyond_doubt(self, row: Row, case: Case, build: Build) -> str | None:
        """The fault that a failure's signature gives away, with no step-around to confirm it."""
        for fault in (each for each in self.catalogue if each.signature.conclusive):
            suspected = fault.signature.fits if case.program.as_given else fault.may_explain
            if suspected(row, case.program, build):
                return fault.name
        return None

    def _stepping_around(self, case: Case, target: Target, build: Build, asked: Row) -> list[Row]:
        """With the faults whose step-arounds make it pass, less the needless ones."""
        *failures, (faults, row) = self._rounds(case, target, asked)
        if row.verdict.is_fault:
            return [replace(asked, known=self.beyond_doubt(asked, case, build))]
        for fault in list(faults):
            fewer = [each for each in faults if each is not fault]
            if any(fewer == too_few for too_few, _ in failures):
                continue
            # Any change can hide a fault of memory by luck, so the first failure keeps a suspect.
            if any(each.may_explain(asked, case.program, build) for each in fewer):
                without = self.attempt(case, target, stepped_around(build, fewer))
                if not without.verdict.is_fault:
                    faults, row = fewer, without
        return _explained(asked, row, faults) if faults else [asked]

    def _through_reading(self, case: Case, target: Target, build: Build, asked: Row) -> list[Row]:
        """Most step-arounds respell a program, so a given module's reading stands in for it."""
        reading = case.reading
        if not (
            isinstance(reading, Program)
            and all(case.program.reading_at(run.inputs) is reading for run in case.runs)
            and any(fault.may_explain(asked, reading, build) for fault in self.catalogue)
        ):
            return [asked]
        lowered = replace(case, program=reading)
        try:
            again = replace(self, timed=False).attempt(lowered, target, build)
        except Unsupported:
            return [asked]
        same_value = again.verdict is not Verdict.MISMATCH or again.message == asked.message
        if (again.verdict, again.stage) != (asked.verdict, asked.stage) or not same_value:
            return [asked]
        first, *passed = self._stepping_around(lowered, target, build, again)
        lead = "Lowered anew from the kit's reading, which fails alike."
        passed = [replace(each, message=f"{lead} {each.message}") for each in passed]
        return [replace(asked, known=first.known or asked.known), *passed]


def leaves_process_sound(row: Row) -> bool:
    """Whether it passed, or TVM refused it in an orderly way before any of its code ran."""
    return row.stage is None or (row.verdict is Verdict.ERROR and row.stage != "run")


def _on_control(case: Case) -> str:
    """What to say of a run that gave an answer, where only a control can judge it."""
    if failure := case.control_failure:
        lack = f"the control fails in {failure.stage} ({failure.message})"
        return f"It ran, but nothing can judge it: {case.unread}, and {lack}"
    return f"Agrees with the control, which shares TVM's own lowering. Not read: {case.unread}"


def _explained(asked: Row, passed: Row, faults: list[Fault]) -> list[Row]:
    known = ", ".join(fault.name for fault in faults)
    steps = [fault.step_around.description for fault in faults if fault.step_around]
    how = f"Built {' and '.join(steps)}"
    message = f"{how}. {passed.message}" if passed.message else how
    return [
        replace(asked, known=known),
        replace(passed, known=known, stepped_around=True, message=message),
    ]


def _unsupported(case: Case, target: Target, message: str) -> Row:
    return replace(_blank_row(case, target), verdict=Verdict.UNSUPPORTED, message=message)


def _blank_row(case: Case, target: Target) -> Row:
    name, options, tvm = target.variant
    return Row(case.program.name, name, tvm, Verdict.OK, options=options, cpu=host_cpu())


def _reference_row(case: Case, target: Target) -> Row:
    """It is not timed: most of its work goes into error bounds."""
    if not case.judge:
        return _unsupported(case, target, f"The reference cannot read it: {case.unread}")
    outcomes = [
        run.undefined()
        if run.expected.undefined
        else run.judged([tensor.data for tensor in run.expected.outputs])
        for run in case.runs
    ]
    return with_outcome(replace(_blank_row(case, target), judge=case.judge), worst(outcomes))
