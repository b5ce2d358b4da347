"""Finding the first node whose value is wrong.

A node is observed by making it an output. That changes what TVM may fuse and which memory it may
reuse, so values count only in a run whose result is still wrong. A node is named only if it was
seen to be wrong, and is called the first only if every possible cause was seen to be right.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kit.backends import Unsupported
from kit.errors import InputError
from kit.formats.registry import format_of
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.formats.watching import Watcher, WatchPoint
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import walk
from kit.ops.conventions import judging_floats
from kit.ops.tensor import Array
from kit.reproduce.trials import Trial, run_trial
from kit.runner.case import Case, Run
from kit.runner.runner import Runner
from kit.semantics.comparison import compare_outputs
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.mismatches import WrongType, WrongValue
from kit.semantics.typed import TypedProgram
from kit.semantics.values import tensors_in
from kit.words import quantity

_MOST_BUILDS = 16
#: How many operator calls inside a call or a branch are tried alone, in all and per operator.
_MOST_ALONE, _MOST_REPEATS = 60, 3
_MOST_NAMED = 4
_WRONG_ALONE = "This node is also wrong when run alone on the correct operands."
_RIGHT_ALONE = "This node is right when run alone, so its context matters."


@dataclass(frozen=True, eq=False)
class Difference:
    expected: Array
    actual: Array
    mismatch: WrongValue | WrongType

    @property
    def message(self) -> str:
        return self._place + self.mismatch.values

    @property
    def _place(self) -> str:
        has_place = isinstance(self.mismatch, WrongValue) and self.mismatch.place
        return f"at {has_place}, " if has_place else ""


@dataclass(frozen=True, eq=False)
class Divergence(Difference):
    #: The key and label of its vertex in the program's graph.
    key: str
    label: str
    #: The failing input set, counted from 0.
    input_set: int
    #: Whether observing some node hid the failure.
    vanished: bool
    remarks: tuple[str, ...]
    #: False if some earlier node, which may be the cause, could not be checked.
    is_certain: bool
    #: The input sets that `input_set` counts in, with any that strict floats added.
    input_sets: Sequence[Inputs] = ()
    #: The submodule of the model that the node comes from, if any.
    submodule: str = ""
    #: The failure of the node alone on its right operands, if it is a model's and fails so.
    alone: Trial | None = None

    @property
    def lines(self) -> list[str]:
        values = f"{self.message[0].upper()}{self.message[1:]}."
        which = "that differs" if self.is_certain else "that was seen to differ"
        origin = f", in the submodule {self.submodule}" * bool(self.submodule)
        return [f"The first node {which} is {self.label}{origin}.", values, *self.remarks]

    @property
    def caption(self) -> str:
        """The expected and actual values, in a form that is short enough for the graph."""
        return f"{self._place}expected {self.mismatch.expected!s}, got {self.mismatch.actual!s}"


@dataclass(frozen=True)
class NotFound:
    """The result is wrong, but none of the nodes that could be checked is."""

    vanished: bool
    remarks: tuple[str, ...]

    @property
    def lines(self) -> list[str]:
        return ["The first node that differs was not found.", *self.remarks]


#: What the oracle expects of one output, and what TVM returned for it, for each output.
WatchedValue = list[tuple[Evaluation, Array]]


#: Is told what a search does next, and the earliest wrong node that it has seen so far.
NodeProgress = Callable[[str, Divergence | None], object]


def divergence(
    runner: Runner, trial: Trial, progress: NodeProgress = lambda doing, node: None
) -> Divergence | NotFound | None:
    """Find the first wrong node. Return None if the outputs are right, as when an input changed."""
    number = trial.row.input_set or 0
    run = trial.judged.runs[number]
    whole = _difference(_paired(run.expected, trial.row.outputs or ()))
    if run.is_resized and isinstance(instance := trial.program.reading_at(run.inputs), Program):
        trial = replace(trial, case=replace(trial.case, program=instance))
    watcher = format_of(trial.program).watcher(trial.program, run.inputs)
    if not (whole and watcher):
        return None
    return _NodeSearch(runner, trial, watcher, run, progress).first(whole)


class _NodeSearch:
    def __init__(
        self, runner: Runner, trial: Trial, watcher: Watcher, run: Run, progress: NodeProgress
    ) -> None:
        self._runner = runner
        self._progress = progress
        self._trial = trial
        self._watcher = watcher
        self._run = run
        self._vertices = {vertex.key: vertex for vertex in trial.program.scene().root.vertices()}
        #: The earliest point that was seen to be wrong, and how it differs.
        self._wrong: WatchPoint | None = None
        self._difference: Difference | None = None
        self._right: set[WatchPoint] = set()
        #: The points whose observation hides the failure.
        self._hiding: set[WatchPoint] = set()
        #: The points that TVM cannot return as outputs, or whose values are uncertain.
        self._unchecked: set[WatchPoint] = set()
        self._vanished = False
        #: The points of a model that have the right values in a wrong dtype, which may be harmless.
        self._retyped: dict[WatchPoint, Difference] = {}
        #: The oracle's values at the points that have been watched.
        self._known: dict[WatchPoint, list[Array]] = {}

    def first(self, whole: Difference) -> Divergence | NotFound:
        self._narrow()
        isolated = self._isolated(self._wrong)
        retyped = [one for one in self._watcher.suspects(self._wrong) if one in self._retyped]
        if retyped and not (isolated and isolated.row.verdict == "mismatch"):
            self._wrong, self._difference = retyped[0], self._retyped[retyped[0]]
            isolated = self._isolated(self._wrong)
        point, difference = self._wrong, self._difference or whole
        unknown = [other for other in self._watcher.suspects(point) if other not in self._right]
        remarks = self._observation_remarks(unknown)
        if unknown and not point:
            return NotFound(self._vanished, (*remarks,))
        key = point.key if point else self._watcher.result_key(self._trial.program)
        if point and point.node and (reading := self._trial.program.reading_at(self._run.inputs)):
            alone = self._alone(reading, point.node)
            wrong = next(((call, found) for call, found in alone if found), None)
            inner = wrong and self._watcher.key_of(wrong[0])
            if wrong and inner and inner != key:
                remarks.append(f"This node, inside {self._label(key)}, is also wrong alone.")
                key, difference = inner, wrong[1]
            elif wrong:
                remarks.append(_WRONG_ALONE)
            elif alone and not self._trial.program.is_external:  # Translation may hide the bug.
                remarks.append(_RIGHT_ALONE)
        is_wrong_alone = isolated and isolated.row.verdict == "mismatch"
        if is_wrong_alone or (isolated and isolated.row.verdict == "ok"):
            remarks.append(_WRONG_ALONE if is_wrong_alone else _RIGHT_ALONE)
        remarks += filter(None, [self._run.sizes_remark])
        found = self._at(point, key, difference)
        return replace(found, remarks=(*remarks,), alone=isolated if is_wrong_alone else None)

    def _at(self, point: WatchPoint | None, key: str, difference: Difference) -> Divergence:
        # The graph has the program's own types, so it shows the set that a resized one came from.
        shown = self._trial.case.defined_runs[0] if self._run.is_resized else self._run
        return Divergence(
            *(difference.expected, difference.actual, difference.mismatch),
            *(key, self._label(key), shown.index),
            self._vanished,
            remarks=(),
            is_certain=self._right.issuperset(self._watcher.suspects(point)),
            input_sets=self._trial.inputs,
            submodule=self._watcher.origin(point) if point else "",
        )

    def _report(self, doing: str) -> None:
        point, difference = self._wrong, self._difference
        node = self._at(point, point.key, difference) if point and difference else None
        self._progress(doing, node)

    def _isolated(self, point: WatchPoint | None) -> Trial | None:
        if not (point and (alone := self._watcher.isolated(point, self._known))):
            return None
        self._report(f"Building {self._label(point.key)} alone")
        return run_trial(self._runner, alone, list(alone.input_sets), self._trial.target)

    def _narrow(self) -> None:
        """Observe all the suspect nodes at once or, if that hides the failure, a sample at a time.

        A wrong value usually corrupts what follows it, so an evenly spread sample brackets
        the first wrong node as a step of bisection does. That bracket is searched first.
        """
        size = len(self._watcher.points)
        for _ in range(_MOST_BUILDS):
            suspects = self._watcher.suspects(self._wrong)
            tried = self._right | self._hiding | self._unchecked
            pending = [point for point in suspects if point not in tried]
            if not pending:
                return
            right = [at for at, point in enumerate(suspects) if point in self._right]
            bracket = [point for point in suspects[max(right, default=0) :] if point not in tried]
            group = _sample(bracket or pending, size)
            self._report(f"Checking {len(group):,} of {quantity(len(pending), 'suspect node')}")
            size = max(size, 2 * len(group)) if self._check(group) else math.isqrt(len(group))

    def _check(self, group: Sequence[WatchPoint]) -> bool:
        """Record what one build shows of these points, and return whether it showed anything."""
        watched = self._watch(group)
        *parts, result = _split(watched or [], [point.tensors for point in group])
        if not _difference(result):
            self._vanished |= bool(watched)
            if len(group) == 1:
                (self._hiding if watched else self._unchecked).update(group)
            return False
        for point, part in zip(group, parts, strict=True):
            self._known[point] = [want.outputs[0].data for want, _ in part]
            comparable = partial(self._watcher.comparable, point)
            seen = [(want, comparable(want.outputs[0].data, got)) for want, got in part]
            difference = _difference(seen)
            if difference and self._trial.program.traits.is_imported:
                cast = [(want, _in_dtype_of(want, got)) for want, got in seen]
                if _agrees(cast):
                    self._retyped[point], difference, seen = difference, None, cast
            if difference:
                self._wrong, self._difference = point, difference
                break
            (self._right if _agrees(seen) else self._unchecked).add(point)
        return True

    def _watch(self, points: Sequence[WatchPoint]) -> WatchedValue | None:
        try:
            watched = self._run_and_pair(self._watcher.watching(points), self._run.inputs)
        except InputError:  # For example, a main that calls itself cannot return more outputs.
            return None
        # An ONNX sequence has any number of tensors, which would shift all the later ones.
        count = sum(point.tensors for point in points) + len(self._run.expected.outputs)
        return watched if watched and len(watched) == count else None

    def _run_and_pair(self, subject: Subject, inputs: Inputs) -> WatchedValue | None:
        target = self._trial.target
        try:
            case = Case.of(subject, inputs, self._runner.check_cancel).at_own_size()
            case = self._runner.judged(case, target)
            outputs = self._runner.attempt(case, target, self._trial.build).outputs
        except Unsupported:
            return None
        expected = case.runs[0].expected
        if outputs is None or len(outputs) != len(expected.outputs):
            return None
        return _paired(expected, outputs)

    def _alone(self, reading: TypedProgram, node: n.Node) -> list[tuple[n.Node, Difference | None]]:
        """Run each operator of the node alone on the right operands, and return how it differs."""
        with judging_floats(self._trial.case.strict_floats):
            calls = _calls_within(reading, self._run.inputs, node)
        inputs: Inputs = {}
        params: list[n.Var] = []

        def operand(arg: n.Expr, value: Any) -> n.Expr:
            if isinstance(value, tuple):
                return n.Tuple(tuple(operand(arg, field) for field in value))
            if isinstance(arg, n.Constant):
                return replace(arg)
            params.append(n.Var(f"operand{len(params)}", value.type))
            inputs[params[-1].name] = value.data
            return n.Local(params[-1])

        copies = [replace(op, args=tuple(map(operand, op.args, values))) for op, values, _ in calls]
        main = n.Function(tuple(params), n.Tuple(tuple(copies)))
        watched = (
            self._run_and_pair(Program.from_module(Module({"main": main})), inputs)
            if calls
            else None
        )
        parts = _split(watched, [count for _, _, count in calls]) if watched else []
        return [(call, _difference(part)) for (call, _, _), part in zip(calls, parts, strict=False)]

    def _observation_remarks(self, unknown: Sequence[WatchPoint]) -> list[str]:
        remarks = []
        if hiding := [point for point in self._watcher.points if point in self._hiding]:
            cause = "which suggests a bug in fusion or memory planning"
            remarks.append(
                f"The failure disappears if {self._listed(hiding)} is returned, {cause}."
            )
        elif self._vanished:
            remarks.append("Returning many nodes at once hides the failure, so few were checked.")
        if unknown:
            remarks.append(f"The cause may be {self._listed(unknown)}, which could not be checked.")
        return remarks

    def _listed(self, points: Sequence[WatchPoint]) -> str:
        labels = [self._label(point.key) for point in points[:_MOST_NAMED]]
        labels += [f"{len(points) - _MOST_NAMED} others"] * (len(points) > _MOST_NAMED)
        return " or ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))

    def _label(self, key: str) -> str:
        vertex = self._vertices[key]
        return f"{vertex.name} = {vertex.title}" if vertex.name else vertex.title


def _calls_within(
    program: TypedProgram, inputs: Inputs, outer: n.Node
) -> list[tuple[n.OpCall, list[Any], int]]:
    """Return the operators that ran for `outer`, with their operands and numbers of results."""
    latest: dict[n.Node, Any] = {}
    found: list[tuple[n.OpCall, list[Any], int]] = []
    repeats: Counter[n.Node] = Counter()
    in_main, own = set(walk(program.main)), set(walk(outer))
    functions = {node for node in in_main if isinstance(node, n.Function)} - {program.main}
    elsewhere = in_main - own - {node for function in functions for node in walk(function)}
    ended = False

    def observe(node: n.Node, value: Any) -> None:
        nonlocal ended
        latest[node] = value
        if ended:
            return
        if node in elsewhere:  # What ran before this was not for `outer`.
            found.clear()
            repeats.clear()
        elif (
            isinstance(node, n.OpCall)
            and repeats[node] < _MOST_REPEATS
            and len(found) < _MOST_ALONE
        ):
            repeats[node] += 1
            found.append((node, [latest[arg] for arg in node.args], len(list(tensors_in(value)))))
        ended = node is outer

    evaluate(program, inputs, observe)
    return found


def _sample(points: Sequence[WatchPoint], size: int) -> list[WatchPoint]:
    """Split the points into `size` equal parts, and return the middle of each."""
    size = min(size, len(points))
    return [points[(2 * part + 1) * len(points) // (2 * size)] for part in range(size)]


def _paired(expected: Evaluation, outputs: Sequence[Array]) -> WatchedValue:
    alone = (Evaluation((one,), signs_zeros=expected.signs_zeros) for one in expected.outputs)
    return list(zip(alone, outputs, strict=False))


def _in_dtype_of(expected: Evaluation, actual: Array) -> Array:
    with np.errstate(all="ignore"):
        return actual.astype(expected.outputs[0].dtype)


def _agrees(watched: WatchedValue) -> bool:
    comparisons = (compare_outputs(want, [got], reported=True) for want, got in watched)
    return all(comparison.verdict == "ok" for comparison in comparisons)


def _split(watched: WatchedValue, counts: Sequence[int]) -> list[WatchedValue]:
    """Split into parts of the given lengths, followed by the rest."""
    return [watched[start:end] for start, end in pairwise([0, *accumulate(counts), None])]


def _difference(watched: WatchedValue) -> Difference | None:
    for expected, actual in watched:
        comparison = compare_outputs(expected, [actual])
        mismatch = comparison.mismatch
        if comparison.verdict == "mismatch" and isinstance(mismatch, WrongValue | WrongType):
            return Difference(expected.outputs[0].data, actual, mismatch)
    return None
