"""What a reduction starts from: the candidates of a program's format, and its list of passes."""

import re
from dataclasses import replace

from kit.formats.format import Reducible
from kit.formats.registry import format_of
from kit.formats.subject import Subject
from kit.reproduce.trials import Trial
from kit.runner.options import with_options
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.runner.targets import list_targets
from kit.semantics.inputs import Inputs
from kit.upstream import stages

#: Stands in a list of passes for the named pipeline that follows them.
_PIPELINE = "<pipeline>"


def reducible(trial: Trial, name: str) -> Reducible | None:
    input_sets = _telling_inputs(trial) or [{}]
    return format_of(trial.program).reducible(trial.program, input_sets, _words(trial.row), name)


def converted(trial: Trial) -> Subject | None:
    """The program in a format that has more edits, if it got as far as TVM's passes."""
    input_sets = _telling_inputs(trial)
    if not input_sets or trial.row.stage == stages.PARSE:
        return None
    return format_of(trial.program).converted(trial.program, input_sets[0])


def steps_of(target: Target) -> list[str]:
    """What runs before the build itself."""
    assert target.build
    return [*target.build.passes, *([_PIPELINE] if target.build.pipeline else [])]


def with_steps(target: Target, steps: tuple[str, ...]) -> Target:
    """As a variant of the named target that has no passes of its own, so that it can be typed."""
    assert target.build
    passes = tuple(step for step in steps if step != _PIPELINE)
    pipeline = target.build.pipeline if _PIPELINE in steps else None
    name = target.origin or target.name
    builds = {each.name: each.build for each in list_targets() if each.build}
    if name in builds:
        bare = replace(builds[name], passes=())
        name = next((other for other, build in builds.items() if build == bare), name)
    options = {k: v for k, v in target.options.items() if k not in ("passes", "pipeline")}
    plain = replace(target.build, passes=(), pipeline=None)
    base = replace(target, name=name, origin=name, build=plain, options=options)
    return with_options(base, {k: v for k, v in (("passes", passes), ("pipeline", pipeline)) if v})


def _telling_inputs(trial: Trial) -> list[Inputs]:
    """The failing set first. The others stay while they may show the fault after an edit."""
    runs = trial.case.runs
    if trial.row.stage == stages.RUN:
        failing = runs[trial.row.input_set or 0]
        others = [run for run in trial.case.defined_runs if run is not failing and not run.is_extra]
        return [run.inputs for run in (failing, *others)]
    by_certainty = sorted(
        runs, key=lambda x: (bool(x.expected.undefined), bool(x.expected.uncertainty))
    )
    return [run.inputs for run in by_certainty[:1]]


def _words(row: Row) -> set[str]:
    """Each word of TVM's message, and each run of words that underscores join."""
    names = (each.split("_") for each in re.findall(r"\w+", str(row.symptom)[:2000]))
    return {"_".join(x[i : j + 1]) for x in names for j in range(len(x)) for i in range(j + 1)}
