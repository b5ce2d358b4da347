"""Finding the first node whose value is wrong.

A node is observed by making it an output. That changes what TVM may fuse and which memory it may
reuse, so a value is believed only from a run whose result is still wrong. A node is named only if
it was seen to be wrong, and is called the first only if all that may have caused that were seen.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from kit.backends import Unsupported
from kit.errors import InputError
from kit.formats.registry import format_of
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.formats.watching import Watcher, WatchPoint
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import walk
from kit.ops.tensor import Array, Tensor
from kit.reproduce.trials import Trial
from kit.runner.case import Case, Run
from kit.runner.runner import Runner
from kit.semantics.comparison import compare_outputs
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.mismatches import WrongType, WrongValue
from kit.semantics.typed import TypedProgram
from kit.semantics.values import tensors_in

_MOST_BUILDS = 16
#: Of the operators inside a call or a branch, in all and of any one.
_MOST_ALONE, _MOST_TURNS = 60, 3
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class Difference:
    expected: Array
    actual: Array
    mismatch: WrongValue | WrongType

    @property
    def message(self) -> str:
        """Which element differs, and by how much."""
        return self._place + self.mismatch.values

    @property
    def _place(self) -> str:
        has_place = isinstance(self.mismatch, WrongValue) and self.mismatch.place
        return f"at {has_place}, " if has_place else ""


@dataclass(frozen=True, eq=False)
class Divergence(Difference):
    #: That of its vertex in the program's picture, and what the picture calls it.
    key: str
    label: str
    #: From 0.
    input_set: int
    #: Whether some way of observing made the fault vanish.
    vanished: bool
    remarks: tuple[str, ...]
    #: False if some earlier node, which may be the cause, could not be checked.
    is_certain: bool

    @property
    def lines(self) -> list[str]:
        values = f"{self.message[0].upper()}{self.message[1:]}."
        which = "that differs" if self.is_certain else "that was seen to differ"
        return [f"The first node {which} is {self.label}.", values, *self.remarks]

    @property
    def caption(self) -> str:
        """Both values, short enough for the picture."""
        return f"{self._place}expected {self.mismatch.expected!s}, got {self.mismatch.actual!s}"


@dataclass(frozen=True)
class NotFound:
    """The result is wrong, but none of the nodes that could be checked is."""

    vanished: bool
    remarks: tuple[str, ...]

    @property
    def lines(self) -> list[str]:
        return ["The first node that differs was not found.", *self.remarks]


#: What the judge expects and what TVM gave, for each output.
WatchedValue = list[tuple[Tensor, Array]]


def divergence(runner: Runner, trial: Trial) -> Divergence | NotFound | None:
    """None if the outputs are right, as when the fault is a changed input."""
    number = trial.row.input_set or 0
    run = trial.judged.runs[number]
    whole = _difference(list(zip(run.expected.outputs, trial.row.outputs or (), strict=False)))
    watcher = format_of(trial.program).watcher(trial.program, run.inputs)
    if not (whole and watcher):
        return None
    return _NodeSearch(runner, trial, watcher, run).first(whole)


class _NodeSearch:
    def __init__(self, runner: Runner, trial: Trial, watcher: Watcher, run: Run) -> None:
        self._runner = runner
        self._trial = trial
        self._watcher = watcher
        self._run = run
        self._vertices = {each.key: each for each in trial.program.scene().root.vertices()}
        #: The earliest spot that was seen to be wrong, and how.
        self._wrong: WatchPoint | None = None
        self._difference: Difference | None = None
        self._right: set[WatchPoint] = set()
        #: The spots whose observation makes the fault vanish.
        self._hiding: set[WatchPoint] = set()
        #: Those that TVM cannot give as outputs, or whose values are in doubt.
        self._unchecked: set[WatchPoint] = set()
        self._vanished = False

    def first(self, whole: Difference) -> Divergence | NotFound:
        self._narrow()
        point, difference = self._wrong, self._difference or whole
        unknown = [each for each in self._watcher.suspects(point) if each not in self._right]
        remarks = self._on_observing(unknown)
        if unknown and not point:
            return NotFound(self._vanished, (*remarks,))
        key = point.key if point else self._watcher.result_key(self._trial.program)
        if point and point.node and (reading := self._trial.program.reading_at(self._run.inputs)):
            alone = self._alone(reading, point.node)
            wrong = next(((call, found) for call, found in alone if found), None)
            inner = wrong and self._watcher.key_of(wrong[0])
            if wrong and inner and inner != key:
                remarks.append(f"It is wrong by itself, and runs within {self._label(key)}.")
                key, difference = inner, wrong[1]
            elif wrong:
                remarks.append("It is wrong by itself too, given the reference's operands.")
            elif alone and not self._trial.program.is_external:  # Our spelling may dodge the fault.
                remarks.append("Its operators are right by themselves, so the context matters.")
        values = difference.expected, difference.actual, difference.mismatch
        place = key, self._label(key), self._run.index
        return Divergence(*values, *place, self._vanished, (*remarks,), is_certain=not unknown)

    def _narrow(self) -> None:
        """Watch all suspects at once if the fault allows it, and otherwise samples of them.

        A wrong value usually spoils what follows it, so a sample that is spread evenly brackets
        the first wrong node as a step of bisection does. That bracket is searched first.
        """
        size = len(self._watcher.points)
        for _ in range(_MOST_BUILDS):
            suspects = self._watcher.suspects(self._wrong)
            tried = self._right | self._hiding | self._unchecked
            pending = [point for point in suspects if point not in tried]
            if not pending:
                return
            start = max(
                (at for at, point in enumerate(suspects) if point in self._right), default=0
            )
            bracket = [point for point in suspects[start:] if point not in tried]
            group = _sample(bracket or pending, size)
            size = max(size, 2 * len(group)) if self._check(group) else math.isqrt(len(group))

    def _check(self, group: Sequence[WatchPoint]) -> bool:
        """Record what one build shows of these spots, and return whether it showed anything."""
        sight = self._watch(group)
        *parts, result = _split(sight or [], [point.tensors for point in group])
        if not _difference(result):
            self._vanished |= bool(sight)
            if len(group) == 1:
                (self._hiding if sight else self._unchecked).update(group)
            return False
        for point, part in zip(group, parts, strict=True):
            seen = [(x, self._watcher.comparable(point, x.data, got)) for x, got in part]
            if difference := _difference(seen):
                self._wrong, self._difference = point, difference
                break
            (self._right if _agrees(seen) else self._unchecked).add(point)
        return True

    def _watch(self, points: Sequence[WatchPoint]) -> WatchedValue | None:
        try:
            sight = self._look(self._watcher.watching(points), self._run.inputs)
        except InputError:  # As for a main that calls itself, and so cannot give more.
            return None
        # An ONNX sequence gives any number of tensors, which would shift all the later ones.
        count = sum(point.tensors for point in points) + len(self._run.expected.outputs)
        return sight if sight and len(sight) == count else None

    def _look(self, subject: Subject, inputs: Inputs) -> WatchedValue | None:
        target = self._trial.target
        assert target.build
        try:
            case = self._runner.judged(Case.of(subject, inputs, self._runner.check_cancel), target)
            outputs = self._runner.attempt(case, target, target.build).outputs
        except Unsupported:
            return None
        expected = case.runs[0].expected.outputs
        if outputs is None or len(outputs) != len(expected):
            return None
        return list(zip(expected, outputs, strict=True))

    def _alone(self, reading: TypedProgram, node: n.Node) -> list[tuple[n.Node, Difference | None]]:
        """Each operator that ran for the node, and how it differs when given the right operands."""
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

        copies = [replace(x, args=tuple(map(operand, x.args, values))) for x, values, _ in calls]
        main = n.Function(tuple(params), n.Tuple(tuple(copies)))
        sight = self._look(Program.from_module(Module({"main": main})), inputs) if calls else None
        parts = _split(sight, [count for _, _, count in calls]) if sight else []
        return [(call, _difference(part)) for (call, _, _), part in zip(calls, parts, strict=False)]

    def _on_observing(self, unknown: Sequence[WatchPoint]) -> list[str]:
        remarks = []
        if hiding := [point for point in self._watcher.points if point in self._hiding]:
            remarks.append(
                f"Observing {self._listed(hiding)} makes the fault vanish, as with faults of "
                "fusion and of memory."
            )
        elif self._vanished:
            remarks.append("Observing many nodes at once makes the fault vanish, so few were.")
        if unknown:
            remarks.append(f"The cause may be {self._listed(unknown)}, which went unchecked.")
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
    """The operators that ran for `outer`, each with its operands and its count of results."""
    latest: dict[n.Node, Any] = {}
    found: list[tuple[n.OpCall, list[Any], int]] = []
    turns: Counter[n.Node] = Counter()
    in_main, own = set(walk(program.main)), set(walk(outer))
    functions = (
        each for each in in_main if isinstance(each, n.Function) and each is not program.main
    )
    elsewhere = in_main - own - {node for each in functions for node in walk(each)}
    ended = False

    def observe(node: n.Node, value: Any) -> None:
        nonlocal ended
        latest[node] = value
        if ended:
            return
        if node in elsewhere:  # What ran before this was not for `outer`.
            found.clear()
            turns.clear()
        elif isinstance(node, n.OpCall) and turns[node] < _MOST_TURNS and len(found) < _MOST_ALONE:
            turns[node] += 1
            found.append((node, [latest[x] for x in node.args], len(list(tensors_in(value)))))
        ended = node is outer

    evaluate(program, inputs, observe)
    return found


def _sample(points: Sequence[WatchPoint], size: int) -> list[WatchPoint]:
    """The middles of that many equal parts."""
    size = min(size, len(points))
    return [points[(2 * part + 1) * len(points) // (2 * size)] for part in range(size)]


def _agrees(sight: WatchedValue) -> bool:
    expected = Evaluation(tuple(tensor for tensor, _ in sight))
    return compare_outputs(expected, [actual for _, actual in sight], reported=True).verdict == "ok"


def _split(sight: WatchedValue, counts: Sequence[int]) -> list[WatchedValue]:
    """Into parts of those lengths, and the rest."""
    return [sight[start:end] for start, end in pairwise([0, *accumulate(counts), None])]


def _difference(sight: WatchedValue) -> Difference | None:
    for expected, actual in sight:
        judgement = compare_outputs(Evaluation((expected,)), [actual])
        mismatch = judgement.mismatch
        if judgement.verdict == "mismatch" and isinstance(mismatch, WrongValue | WrongType):
            return Difference(expected.data, actual, mismatch)
    return None
