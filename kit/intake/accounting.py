"""Turns the journal of a trusted script into the experiments and failures that get verdicts."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from kit.backends.build import Build
from kit.backends.pass_specs import spec_of
from kit.backends.target_strings import parsed_target
from kit.errors import InputError
from kit.formats.subject import Subject
from kit.intake.calls import fitted
from kit.intake.observations import Captured, Event, Observation, of_kind, symptom_of
from kit.ir.types import DTYPES
from kit.runner.account import Account, Culprit, Experiment, ScriptCall, ScriptFailure
from kit.runner.false_positives.asked_for import may_change_results
from kit.semantics.reasons import Reason, ReasonKind
from kit.upstream import stages

_USUAL_OPT_LEVEL = 2
_KNOWN_PIPELINES = ("default", "default_build", "get_default_pipeline")


@dataclass
class Accounting:
    """Turns the steps and calls of one observation into experiments."""

    seen: Observation
    #: Reads a captured program. It raises `InputError` if the program is not supported.
    read: Callable[[Captured], Subject]
    #: The name of the program that the user chose, if any.
    only: str | None = None
    _gaps: list[str] = field(default_factory=list)

    def account(self) -> Account:
        steps = self.seen.steps
        self._gaps += [event["why"] for event in of_kind(self.seen.events, "gap")]
        parents = {step["parent"] for step in steps.values()}
        calls = self._calls()
        experiments = {
            number: list(self._experiments(step, calls.get(number, [])))
            for number, step in steps.items()
            if "executor" in step or number not in parents
        }
        failures = tuple(self._failures(experiments))
        failing = [failure.experiment for failure in failures if failure.experiment]
        listed = [experiment for found in experiments.values() for experiment in found]
        return Account(
            (*listed, *(experiment for experiment in failing if experiment not in listed)),
            Reason(ReasonKind.NOT_UNDERSTOOD, self._gaps[0]) if self._gaps else None,
            is_observed=True,
            failures=failures,
            has_passed_a_check=bool(of_kind(self.seen.events, "passed")),
        )

    def _calls(self) -> dict[int, list[Event]]:
        by_step: dict[int, dict[str, Event]] = {}
        for call in of_kind(self._timeline, "call"):
            key = repr(list(map(call.get, ("function", "arguments", "keywords", "outputs"))))
            by_step.setdefault(call["step"], {}).setdefault(key, call)
        return {step: list(distinct.values()) for step, distinct in by_step.items()}

    @cached_property
    def _timeline(self) -> list[Event]:
        """The events, with each `return` merged into its `call`."""
        events: list[Event] = []
        latest = 0
        for event in self.seen.events:
            if event["event"] == "return":
                events[latest] = events[latest] | event | {"event": "call"}
            else:
                latest = len(events) if event["event"] == "call" else latest
                events.append(event)
        return events

    def _is_checked(self, step: Event) -> bool:
        """Return whether the script's own checks passed on the result of every call in the step."""
        later = self._timeline[self._timeline.index(step) :]
        others = (call for call in of_kind(self._timeline, "call") if call["step"] != step["id"])
        elsewhere = {file for call in others for file in _results(call)}
        unchecked: list[Event] = []
        has_passed = False
        for event in later:
            if event["event"] == "call" and event["step"] == step["id"]:
                unchecked.append(event)
            elif event["event"] == "passed":
                has_passed = True
                # Two builds that agree may both be wrong.
                unchecked = [
                    call
                    for call in unchecked
                    if not self._covers(event, call)
                    or (event["is_two_sided"] and elsewhere.intersection(_results(call)))
                ]
        return has_passed and not unchecked

    def _covers(self, check: Event, call: Event) -> bool:
        """Whether the check covers the call. Any check covers a call that returns no tensor."""
        arrays, results = self.seen.arrays, _results(call)
        pairs = product(check["arrays"], results)
        return not results or any(
            np.array_equal(arrays[a].ravel(), arrays[b].ravel(), equal_nan=True) for a, b in pairs
        )

    def _note_unchecked(self, step: Event, why: str) -> None:
        if not self._is_checked(step):
            self._gaps.append(why)

    def _experiments(self, step: Event, calls: list[Event]) -> Iterator[Experiment]:
        """Yield an experiment for each of the build's functions that the script calls."""
        root = self.seen.programs.get(step["meaning"])
        if self.only and root and root.name != self.only:
            return
        program, meaning = self._program(step["start"], step), self._program(step["meaning"], step)
        if not program:
            return
        why = step["caveat"]
        if changing := next(filter(may_change_results, step["since"]), None):
            meaning, why = (
                None,
                f"{changing} may change results, so the module after it was checked",
            )
        elif not calls and step.get("build_pipeline", "default") not in _KNOWN_PIPELINES:
            why = "The script builds with a custom pipeline, but never calls the result"
        caveat = why and Reason(ReasonKind.NO_ORACLE, why)
        build, is_built = self._build(step, program), "executor" in step
        for function in dict.fromkeys(call["function"] for call in calls) or [None]:
            own = [call for call in calls if call["function"] == function]
            if not (entered := program.entered_at(function)):
                why_not = f"The call of {function} on line {own[0]['line']} could not be checked"
                self._note_unchecked(step, why_not)
                continue
            yield Experiment(
                entered,
                build,
                step["line"],
                tuple(filter(None, (self._call(entered, call) for call in own))),
                is_built,
                meaning and meaning.entered_at(function) if meaning is not program else None,
                caveat,
                (bool(own) or not is_built) and self._is_checked(step),
            )

    def _program(self, number: int | None, step: Event) -> Subject | None:
        try:
            if number:
                return self.read(self.seen.programs[number])
            why = "TVM cannot print it as a module"
        except InputError as error:
            why = str(error).partition("\n")[0]
        self._note_unchecked(step, f"The program on line {step['line']} could not be read: {why}")
        return None

    def _build(self, step: Event, program: Subject) -> Build:
        executor = step.get("executor", "vm" if program.language == "relay" else "relax")
        specs = (spec_of(one["name"], one["arguments"], one["keywords"]) for one in step["passes"])
        if pipeline := step.get("pipeline"):
            by_keyword = pipeline.get("keywords", {}).get("name", "zero")
            names = pipeline["arguments"] or [by_keyword]
            pipeline = names[0] if pipeline["name"] == "get_pipeline" else "target"
        if step.get("build_pipeline") == "get_default_pipeline":
            pipeline = pipeline or "target"
        target = step.get("target", "llvm")
        if isinstance(target, str):
            target = json.loads(target) if target.startswith("{") else parsed_target(target)
        level = step.get("opt_level")
        return Build(
            target if "kind" in target else {"kind": "llvm"},
            tuple(spec for spec in specs if spec and spec != "InferType"),
            tuple(step.get("disabled_passes", ())),
            step.get("config", {}),
            executor=executor,
            opt_level=None if level == _USUAL_OPT_LEVEL else level,
            pipeline=pipeline,
            vm_mode=step.get("vm_mode", "bytecode"),
            passes_see_target=step.get("sees_target", True),
        )

    def _call(self, program: Subject, call: Event) -> ScriptCall | None:
        arrays = self.seen.arrays
        arguments = [arrays[file] for file in call["arguments"]]
        keywords = {name: arrays[files[0]] for name, files in call["keywords"].items() if files}
        if program.traits.is_imported:  # The importer may leave the weights as parameters.
            arguments = arguments[: len(program.input_types)]
        for at, type_ in enumerate(list(program.input_types.values())[: len(arguments)]):
            # A Python number takes the dtype of its parameter.
            is_number = arguments[at].ndim == 0 and arguments[at].dtype.name in ("int64", "float64")
            if is_number and type_.dtype in DTYPES:
                arguments[at] = arguments[at].astype(type_.dtype)
        inputs = fitted(program, arguments, keywords)
        # The reference gives each of a kernel's buffers its own memory, so it cannot alias.
        is_aliased = call["is_aliased"] and program.written_inputs
        # Without a virtual machine, a library has only kernels.
        if inputs is None or is_aliased or (call["is_direct"] and not program.is_kernel):
            why = f"The call on line {call['line']} could not be matched to the program"
            self._note_unchecked(self.seen.steps[call["step"]], why)
            return None
        if "outputs" not in call:
            return ScriptCall(inputs)
        names = [name for name in program.input_types if name not in keywords]
        places = list(zip(names, call["arguments"], call["afterwards"], strict=False))
        outputs = call["outputs"]
        if program.is_kernel:
            outputs = [after for name, _, after in places if name in program.written_inputs]
        changed = tuple(name for name, before, after in places if before != after)
        return ScriptCall(inputs, tuple(arrays[output] for output in outputs), changed)

    def _failures(self, experiments: dict[Any, list[Experiment]]) -> Iterator[ScriptFailure]:
        ending, steps = self.seen.ending, self.seen.steps
        for failure in of_kind(self.seen.events, "failure"):
            step = failure.get("step")
            found: Iterable[Experiment] = experiments.get(step, ())
            if step and step not in experiments:
                found = self._experiments(steps[step], [])
            if failure["stage"] == stages.RUN:
                found = (one for one in found if any(call.outputs is None for call in one.calls))
            source = Culprit[failure["source"]]
            is_check = source is Culprit.CHECK
            was_caught = failure.get("is_only_asked", False) if is_check else failure is not ending
            yield ScriptFailure(
                source,
                symptom_of(failure),
                failure["line"],
                failure["stage"],
                next(iter(found), None),
                tuple(self.seen.arrays[file] for file in failure.get("arrays", ())),
                was_caught,
            )


def _results(call: Event) -> list[str]:
    """Return the files of the arrays that a call returned, or else of those that it changed."""
    changed = [file for file in call.get("afterwards", ()) if file not in call["arguments"]]
    return call.get("outputs") or changed
