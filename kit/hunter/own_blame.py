"""Deciding which own pass, if any, is to blame for a failure that goes away without them."""

from dataclasses import replace

from kit.backends.pass_specs import is_own_pass
from kit.errors import InputError
from kit.intake.report import read
from kit.reproduce.passes.tracing import trace_build
from kit.reproduce.suspects import passes_in
from kit.runner.attribution import is_same_failure
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target


def own_cause(runner: Runner, case: Case, target: Target, row: Row) -> str:
    """Name the first own pass with which the build fails.

    The cause holds nothing of the symptom, because one mistake in a rewrite gives a wrong value in
    one program, a wrong shape in the next, and an error from some later pass in a third.
    """
    build = target.tvm_build
    places = _own_places(target)

    def fails_with_those_up_to(last: int) -> bool:
        kept = (spec for at, spec in enumerate(build.passes) if at <= last or at not in places)
        return runner.attempt(case, target, replace(build, passes=tuple(kept))).verdict.is_fault

    guilty = build.pass_names[next(filter(fails_with_those_up_to, places[:-1]), places[-1])]
    return f"the own pass {row.stage if is_own_pass(row.stage or '') else guilty}"


def exposed_fault(runner: Runner, case: Case, target: Target, row: Row) -> str | None:
    """Return the known fault that explains the failure, if the passes' output has its trigger.

    That output is built as a program of its own, and must give the original's expected values once
    the fault is worked around.
    """
    build, last = target.tvm_build, _own_places(target)[-1]
    if is_own_pass(row.stage or "") or not runner.catalogue:
        return None
    try:
        ran = passes_in(trace_build(runner, case.program, target).steps, build)
        output = next((pass_.steps[-1].after for pass_ in ran if pass_.place == last), None)
        if not (output and output.text) or output.flaw:
            return None
        rewritten = read(output.text).subject
    except InputError:
        return None
    if rewritten.input_types != case.program.input_types:
        return None
    rest = replace(target, build=replace(build, passes=build.passes[last + 1 :], sources={}))
    first = runner.rows(replace(case, program=rewritten), rest)[0]
    is_same = is_same_failure(first, row)
    return first.faults[0] if first.faults and is_same and not first.hidden_failure else None


def _own_places(target: Target) -> list[int]:
    return [place for place, spec in enumerate(target.tvm_build.passes) if is_own_pass(spec)]
