"""The rows of one program on one target: the run as asked, and one that steps around its faults."""

from dataclasses import dataclass, replace
from functools import partial

from kit.backends import Unsupported, relax_module
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import script_for
from kit.runner.case import Case, worst
from kit.runner.environment import Environment
from kit.runner.faults import Fault, known_faults
from kit.runner.host import host_cpu
from kit.runner.pool import Pool
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Checkpoint, KitBug, Limits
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

    def rows(self, case: Case, target: Target) -> list[Row]:
        if not case.program.first_order_result:
            result = case.program.signature.result
            message = f"@main gives {result}, and only tensors and tuples of them can be judged"
            return [_unsupported(case, target, message)]
        if target.build is None:
            with self.pool.busy(self.checkpoint):
                return [_reference_row(case, target)]
        try:
            asked = self._try(case, target, target.build)
        except Unsupported as gap:
            return [_unsupported(case, target, str(gap))]
        rows = self._stepping_around(case, target, target.build, asked)
        if (asked.verdict, asked.stage, rows[0].known) == (Verdict.ERROR, "parse", None):
            return [self._refused(case, target, target.build, asked)]
        return rows

    def _refused(self, case: Case, target: Target, build: Build, asked: Row) -> Row:
        """TVM infers types as it parses, but the blame is the kit's unless shown otherwise."""
        environment = target.environment
        if environment == Environment() or build.needs_relay:
            raise KitBug(f"TVM refuses the kit's module for {asked.program}:\n{asked.message}")
        module = relax_module(case.program, Dialect.of(environment.release), build.respellings)
        if missing := missing_spelling(environment, module):
            return _unsupported(case, target, f"TVM {asked.tvm} has no {missing}")
        # This raises if the kit's own TVM refuses the module too.
        replace(self, timed=False).rows(case, Target(target.name, "", Build({"kind": "llvm"})))
        return asked

    def _stepping_around(self, case: Case, target: Target, build: Build, asked: Row) -> list[Row]:
        """One fault can hide another: add suspects until it passes, then drop the needless."""
        faults: list[Fault] = []
        row = asked
        while row.verdict.is_fault:
            others = (each for each in known_faults() if each.step_around and each not in faults)
            suspects = [fault for fault in others if fault.may_explain(row, case.program, build)]
            if not suspects:
                return [replace(asked, known=_beyond_doubt(asked, case, build))]
            faults += suspects
            row = self._try(case, target, _stepped_around(build, faults))
        for fault in list(faults):
            fewer = [each for each in faults if each is not fault]
            # Any change can hide a fault of memory by luck, so the first failure keeps a suspect.
            if any(each.may_explain(asked, case.program, build) for each in fewer):
                without = self._try(case, target, _stepped_around(build, fewer))
                if not without.verdict.is_fault:
                    faults, row = fewer, without
        return _explained(asked, row, faults) if faults else [asked]

    def _try(self, case: Case, target: Target, build: Build) -> Row:
        """Fast-math may regroup sums and disregard NaN, so no error bound holds under it."""
        row = self._build_and_run(case, target, build)
        if row.verdict is Verdict.MISMATCH and build.fast_math and case.has_floats:
            strict = replace(self, timed=False)._try(case, target, build.without_fast_math())
            if not strict.verdict.is_fault:
                message = f"Differs only under fast-math, whose rules may allow it: {row.message}"
                return replace(row, verdict=Verdict.INCONCLUSIVE, stage=None, message=message)
        return row

    def _build_and_run(self, case: Case, target: Target, build: Build) -> Row:
        input_sets = [run.inputs for run in case.runs]
        with self.pool.busy(self.checkpoint):
            script = script_for(case.program, build, input_sets, target.environment.release)
        alone = partial(self.pool.alone, self.checkpoint) if self.timed else None
        with (
            self.pool.borrow(target.environment, self.checkpoint) as worker,
            worker.job(script, self.limits, self.checkpoint) as job,
        ):
            row = replace(_blank_row(case, target), tvm=worker.tvm, llvm=worker.llvm)
            row = try_build(case, build, job, row, alone, self.repeats)
        return row if row.run_ms is None else replace(row, timing=target.timing)


def _stepped_around(build: Build, faults: list[Fault]) -> Build:
    for fault in faults:
        build = fault.stepped_around(build)
    return build


def _beyond_doubt(row: Row, case: Case, build: Build) -> str | None:
    """The fault that a failure's signature gives away, with no step-around to confirm it."""
    certain = (fault for fault in known_faults() if fault.signature.conclusive)
    return next((each.name for each in certain if each.may_explain(row, case.program, build)), None)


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
    outcomes = [
        run.undefined()
        if run.expected.undefined
        else run.judged([tensor.data for tensor in run.expected.outputs])
        for run in case.runs
    ]
    return with_outcome(_blank_row(case, target), worst(outcomes))
