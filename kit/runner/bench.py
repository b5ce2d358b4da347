"""The rows of one program on one target: the run as asked, and one that steps around its faults."""

from dataclasses import dataclass, replace
from functools import partial

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.script import script_for
from kit.runner.case import Case, worst
from kit.runner.faults import Fault, known_faults
from kit.runner.host import host_cpu
from kit.runner.pool import Pool
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Checkpoint, KitBug, Limits
from kit.runner.target import Target
from kit.runner.trial import try_build, with_outcome


@dataclass(frozen=True)
class Bench:
    """Where, and within what limits, programs are run."""

    pool: Pool
    limits: Limits
    checkpoint: Checkpoint
    timed: bool

    def rows(self, case: Case, target: Target) -> list[Row]:
        if not case.program.first_order_result:
            result = case.program.signature.result
            message = f"@main gives {result}, and only tensors and tuples of them can be judged"
            return [_unsupported(case, target, message)]
        if target.build is None:
            return [_reference_row(case, target)]
        try:
            asked = self._try(case, target, target.build)
        except Unsupported as gap:
            return [_unsupported(case, target, str(gap))]
        rows = self._stepping_around(case, target, target.build, asked)
        if (asked.verdict, asked.stage, rows[0].known) == (Verdict.ERROR, "parse", None):
            # TVM infers types as it parses, but only a catalogued fault shifts the blame to it.
            raise KitBug(f"TVM refuses the kit's module for {asked.program}:\n{asked.message}")
        return rows

    def _stepping_around(self, case: Case, target: Target, build: Build, asked: Row) -> list[Row]:
        """One fault can hide another: add suspects until it passes, then drop the needless."""
        faults: list[Fault] = []
        row = asked
        while row.verdict.is_fault:
            others = (fault for fault in known_faults() if fault not in faults)
            suspects = [fault for fault in others if fault.may_explain(row, case.program)]
            if not suspects:
                return [asked]
            faults += suspects
            row = self._try(case, target, _stepped_around(build, faults))
        for fault in list(faults):
            fewer = [each for each in faults if each is not fault]
            # Any change can hide a fault of memory by luck, so the first failure keeps a suspect.
            if any(each.may_explain(asked, case.program) for each in fewer):
                without = self._try(case, target, _stepped_around(build, fewer))
                if not without.verdict.is_fault:
                    faults, row = fewer, without
        return _explained(asked, row, faults) if faults else [asked]

    def _try(self, case: Case, target: Target, build: Build) -> Row:
        input_sets = [run.inputs for run in case.runs]
        script = script_for(case.program, build, input_sets, target.environment.release)
        alone = partial(self.pool.alone, self.checkpoint) if self.timed else None
        with (
            self.pool.borrow(target.environment, self.checkpoint) as worker,
            worker.job(script, self.limits, self.checkpoint) as job,
        ):
            row = replace(_blank_row(case, target), tvm=worker.tvm, llvm=worker.llvm)
            row = try_build(case, job, row, alone)
        return row if row.run_ms is None else replace(row, timing=target.timing)


def _stepped_around(build: Build, faults: list[Fault]) -> Build:
    for fault in faults:
        build = fault.step_around.applied_to(build)
    return build


def _explained(asked: Row, passed: Row, faults: list[Fault]) -> list[Row]:
    known = ", ".join(fault.name for fault in faults)
    how = f"Built {' and '.join(fault.step_around.description for fault in faults)}"
    message = f"{how}. {passed.message}" if passed.message else how
    return [
        replace(asked, known=known),
        replace(passed, known=known, stepped_around=True, message=message),
    ]


def _unsupported(case: Case, target: Target, message: str) -> Row:
    return replace(_blank_row(case, target), verdict=Verdict.UNSUPPORTED, message=message)


def _blank_row(case: Case, target: Target) -> Row:
    tvm = target.environment.version if target.build else None
    options = target.options_text
    return Row(case.program.name, target.name, tvm, Verdict.OK, options=options, cpu=host_cpu())


def _reference_row(case: Case, target: Target) -> Row:
    """It is not timed: most of its work goes into error bounds."""
    outcomes = [
        run.undefined()
        if run.expected.undefined
        else run.judged([tensor.data for tensor in run.expected.outputs])
        for run in case.runs
    ]
    return with_outcome(_blank_row(case, target), worst(outcomes))
