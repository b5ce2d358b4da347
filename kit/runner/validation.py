"""What only the TVM at hand can judge: the user's targets and passes, and the kit's spellings.

Each question borrows a worker, so its asker must not hold one.
"""

import functools
import json
from collections.abc import Collection
from typing import Any

from kit.backends.pass_specs import is_tir_pass, name_of
from kit.errors import InputError
from kit.ops.operator import hint
from kit.runner.discovery import passes_of, pipelines_of
from kit.runner.target import Target
from kit.upstream.passes import TIR_NAMESPACES
from kit.workers.environment import Environment
from kit.workers.pool import call_script
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure


def validate(target: Target) -> None:
    """Raises `InputError` for what would otherwise fail as if TVM were at fault."""
    if target.build is None or not (target.origin or target.options):
        return
    environment, description = target.environment, json.dumps(dict(target.build.target))
    if problem := _target_problem(environment, description):
        raise InputError(f"TVM {environment.version} refuses the target {description}: {problem}")
    for spec in target.build.passes:
        _check_pass(spec, target)
    if target.build.pipeline is not None:
        _check_name("pipeline", target.build.pipeline, pipelines_of(target), target)
    if target.build.pipeline == "target" and (problem := _no_pipeline(environment, description)):
        raise InputError(
            f"TVM {environment.version} has no pipeline for {target.name!r}: {problem}"
        )


def missing_name(environment: Environment, module: str) -> str | None:
    missing: str | None = _ask(environment, "missing_name", module=module)
    return missing


def _check_pass(spec: str, target: Target) -> None:
    assert target.build
    if spec.isidentifier():
        _check_name("pass", spec, passes_of(target), target)
        return
    language = (target.build.language,)
    homes = TIR_NAMESPACES if is_tir_pass(spec) and not target.build.needs_relay else language
    name = name_of(spec)
    call = name.rpartition(".")[2] + (spec[len(name) :] or "()")
    if problem := _pass_problem(target.environment, homes, call):
        raise InputError(f"TVM {target.environment.version} cannot make {spec}: {problem}")


@functools.cache
def _pass_problem(environment: Environment, homes: tuple[str, ...], call: str) -> Any:
    return _ask(environment, "pass_problem", homes=homes, call=call)


def _check_name(kind: str, name: str, known: Collection[str], target: Target) -> None:
    if name not in known:
        where = f"TVM {target.environment.version} has no {kind} {name!r} for {target.name!r}"
        advice = hint(name, known) or "; `relay-lab passes` lists those that need no arguments."
        raise InputError(where + advice)


@functools.cache
def _target_problem(environment: Environment, description: str) -> Any:
    try:
        return _ask(environment, "target_problem", description=json.loads(description))
    except Failure as failure:  # As for a triple of which LLVM knows nothing.
        return f"LLVM cannot set it up ({failure.message})"


@functools.cache
def _no_pipeline(environment: Environment, description: str) -> Any:
    return _ask(environment, "pipeline_problem", description=json.loads(description))


def _ask(environment: Environment, name: str, **arguments: Any) -> Any:
    probe = with_probe("kit.workers.probes.validation")
    return call_script(environment, probe, name, **arguments)
