"""Having a worker look inside a build."""

import tempfile
from pathlib import Path
from typing import Any

from kit.backends import Unsupported
from kit.errors import InputError
from kit.passes.probes import with_probes
from kit.passes.record import Trace
from kit.passes.steps import Journal
from kit.runner import targets
from kit.runner.environment import Environment
from kit.runner.environments import TvmName
from kit.runner.pool import call_script, shared_pool
from kit.runner.supervisor import Checkpoint, Failure, Limits
from kit.runner.target import Target
from kit.runner.vetting import missing_spelling, vet
from kit.subject import Subject

#: Printing is given this share of the time limit, on top of it.
_PRINTING_SHARE = 0.25


def one_target(given: targets.TargetLike, **options: Any) -> Target:
    """It builds something, and this machine has what it needs."""
    [target] = targets.find_targets([targets.target(given, **options)])
    if target.build is None:
        raise InputError(f"The target {target.name!r} builds nothing, so it has no passes.")
    return target


def trace(
    program: Subject,
    target: targets.TargetLike = "llvm",
    *,
    time_limit: float = Limits.seconds,
    memory_limit_mb: float = Limits.memory_mb,
    **options: Any,
) -> Trace:
    """Build the program as `kit.run` would, and keep the module after each pass."""
    limits = Limits(time_limit, memory_limit_mb)
    return trace_build(program, one_target(target, **options), limits, lambda: None)


def trace_build(program: Subject, target: Target, limits: Limits, checkpoint: Checkpoint) -> Trace:
    vet(target)
    journal = record_script(_script(program, target), target.environment, limits, checkpoint)
    if journal.steps[0].failure:
        _check_spellings(program, target)
    return Trace(program, target, limits, tuple(journal.steps), journal.code)


def record_script(
    script: str, environment: Environment, limits: Limits, checkpoint: Checkpoint
) -> Journal:
    """The steps of any back end's script."""
    printing = limits.seconds * _PRINTING_SHARE
    failure = None
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as folder:
        path = Path(folder, "journal")
        path.touch()
        with (
            shared_pool().borrow(environment, checkpoint) as worker,
            worker.job(with_probes(script), limits, checkpoint) as job,
        ):
            try:
                allowance, arguments = limits.seconds + printing, [str(path), printing]
                job.ask("call", within=allowance, name="record_build", arguments=arguments)
            except Failure as ending:
                failure = ending
        with path.open(encoding="utf-8") as lines:
            return Journal(lines, failure)


def relax_ast(program: Subject, tvm: TvmName | Environment | None = None) -> str:
    """The program's Relax module as a tree of TVM's nodes, with the types that TVM infers."""
    target = one_target("llvm", tvm=tvm)
    script = with_probes(_script(program, target))
    try:
        return str(call_script(target.environment, script, "parsed_tree"))
    except Failure as failure:
        _check_spellings(program, target)
        raise InputError(f"TVM cannot parse {program.name} as Relax: {failure.message}") from None


def _script(program: Subject, target: Target) -> str:
    """Nothing is run, so it has no inputs."""
    if not isinstance(program, Subject):
        kind = type(program).__name__
        raise InputError(f"Give a program from kit.generate, kit.load or kit.parse, not a {kind}.")
    assert target.build
    try:
        return program.script(target.build, [], target.environment.release)
    except Unsupported as gap:
        raise _unsupported(program, target, str(gap)) from None


def _check_spellings(program: Subject, target: Target) -> None:
    """An older TVM that cannot parse an operator which it never had is not at fault."""
    environment = target.environment
    module = target.build and program.relax_for(target.build, environment.release)
    if module and (missing := missing_spelling(environment, module)):
        raise _unsupported(program, target, f"TVM {environment.version} has no {missing}")


def _unsupported(program: Subject, target: Target, reason: str) -> InputError:
    return InputError(f"{program.name} is unsupported on {target.name}: {reason}")
