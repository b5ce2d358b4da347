"""Between the kinds of program that can be run and the kinds of draft that can be reduced."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from kit import intake, ops
from kit.errors import InputError
from kit.given import GivenModule, GivenRelay, relay_subject
from kit.intake import OnnxModel
from kit.program import Program
from kit.reducer.modules import draft as modules
from kit.reducer.onnx_graphs import OnnxDraft
from kit.reducer.programs.draft import ProgramDraft
from kit.reducer.programs.untyped import UntypedDraft
from kit.reducer.search import Draft
from kit.reproduce.trials import Trial
from kit.runner.options import with_options
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.runner.targets import list_targets
from kit.semantics.inputs import Inputs
from kit.subject import Subject

#: Makes a checked draft into a program that carries its inputs.
Realise: TypeAlias = Callable[[Any], Subject]

#: Stands in a list of passes for the named pipeline that follows them.
_PIPELINE = "<pipeline>"


def draft_of(trial: Trial, name: str) -> tuple[Draft, Realise]:
    program, input_sets = trial.program, _telling_inputs(trial)
    inputs = input_sets[0] if input_sets else {}

    def realise_program(draft: ProgramDraft) -> Subject:
        # From its text, so that what is judged is just what will be saved.
        return replace(relay_subject(draft.text, name), input_sets=draft.sketch.input_sets)

    def realise_module(draft: modules.ModuleDraft) -> Subject:
        assert draft.module
        return replace(draft.module, name=name, input_sets=(draft.sketch.inputs,))

    def realise_model(draft: OnnxDraft) -> Subject:
        model = OnnxModel.of(draft.model(), name)
        return replace(model, input_sets=(dict(zip(model.input_types, draft.inputs, strict=True)),))

    if isinstance(program, Program):
        return ProgramDraft.of(program, input_sets, _named_operators(trial.row)), realise_program
    if isinstance(program, GivenRelay):
        return UntypedDraft.of_given(program, inputs), realise_program
    if isinstance(program, GivenModule):
        return modules.ModuleDraft.of(program, inputs, _words(trial.row)), realise_module
    assert isinstance(program, OnnxModel)
    return OnnxDraft.of(program.proto, inputs), realise_model


def restated(trial: Trial) -> Subject | None:
    """In a form that has more edits: a model as TVM imports it, a module as the kit reads it."""
    program, input_sets = trial.program, _telling_inputs(trial)
    if not input_sets or trial.row.stage == "parse":
        return None
    if isinstance(program, GivenModule):
        reading = program.reading_at(input_sets[0])
        return reading and replace(reading, name=program.name, input_sets=(input_sets[0],))
    if isinstance(program, OnnxModel):
        try:
            module = intake.read(program.imported(), program.name).subject
            assert isinstance(module, GivenModule)
            inputs = dict(zip(module.input_types, input_sets[0].values(), strict=False))
            return replace(module, input_sets=module.inputs(inputs))
        except InputError:
            return None
    return None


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
    if trial.row.stage == "run":
        failing = runs[trial.row.input_set or 0]
        others = [run for run in trial.case.defined_runs if run is not failing and not run.is_extra]
        return [run.inputs for run in (failing, *others)]
    by_doubt = sorted(runs, key=lambda x: (bool(x.expected.undefined), bool(x.expected.doubt)))
    return [run.inputs for run in by_doubt[:1]]


def _words(row: Row) -> set[str]:
    """Each word of TVM's message, and each run of words that underscores join."""
    names = (each.split("_") for each in re.findall(r"\w+", str(row.symptom)[:2000]))
    return {"_".join(x[i : j + 1]) for x in names for j in range(len(x)) for i in range(j + 1)}


def _named_operators(row: Row) -> set[str]:
    """A guess at the culprit, as from "unknown intrinsic tir.atan" or "fused_abs_add"."""
    words = _words(row)
    return {name for name in ops.OPERATORS if name.rpartition(".")[2] in words}
