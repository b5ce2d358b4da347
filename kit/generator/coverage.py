"""What a series of programs has covered, and a policy that favours the rest."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

from kit.generator.candidates import operators_giving
from kit.generator.choices import Question
from kit.generator.policy import RandomPolicy
from kit.generator.settings import Settings
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.traverse import children
from kit.semantics.typed import TypedProgram

CONSTRUCTS: dict[type[n.Node], str] = {
    n.OpCall: "operator",
    n.Tuple: "tuple",
    n.Project: "projection",
    n.If: "if",
    n.Match: "match",
    n.Construct: "constructor",
    n.Function: "function",
    n.Call: "call",
    n.RefCreate: "ref",
    n.RefRead: "read",
    n.RefWrite: "write",
}
#: The places that a construct can stand in.
PLACES = ("top level", "branch", "arm", "function")

# The construct that each rule certainly builds, where the rule's name is not the construct's.
_BUILT_BY = {"new ref": "ref", "loop": "call", "fold": "call", "prelude": "call"}
# The place that each rule or feature opens, and the constructs that each feature brings.
_OPENED_BY = {
    "if": "branch",
    "match": "arm",
    "call": "function",
    "branches": "branch",
    "adt": "arm",
    "closures": "function",
}
_BROUGHT_BY = {
    "adt": ("match", "constructor"),
    "branches": ("if",),
    "closures": ("function", "call"),
    "refs": ("ref", "read", "write"),
}
_NOVELTY = 30


class Coverage:
    """Counts over the programs given to `add`. Pass `coverage.policy` to `kit.generate`."""

    def __init__(self) -> None:
        self.programs = 0
        #: By construct and the innermost place around it.
        self.nestings: Counter[tuple[str, str]] = Counter()
        #: By operator and the dtype of its result.
        self.operators: Counter[tuple[str, str]] = Counter()
        #: After each program: how many nestings, and how many operator-dtype pairs, had been seen.
        self.history: list[tuple[int, int]] = []

    def add(self, program: TypedProgram) -> None:
        self.programs += 1
        for name, function in program.module.functions.items():
            if name in program.prelude_functions:
                continue
            for node, place in _placed(function.body, PLACES[0]):
                if construct := CONSTRUCTS.get(type(node)):
                    self.nestings[construct, place] += 1
                if isinstance(node, n.OpCall):
                    parts = t.walk_type(program.types[node])
                    dtypes = {part.dtype for part in parts if isinstance(part, t.TensorType)}
                    self.operators.update((node.op, dtype) for dtype in dtypes)
        self.history.append((len(self.nestings), len(self.operators)))

    def policy(self, seed: int, settings: Settings) -> RandomPolicy:
        return _NoveltyPolicy(seed, settings, self)

    def __repr__(self) -> str:
        seen = f"{len(self.nestings)} nestings, {len(self.operators)} operator-dtype pairs"
        return f"<coverage of {self.programs} programs: {seen}>"


class _NoveltyPolicy(RandomPolicy):
    def __init__(self, seed: int, settings: Settings, coverage: Coverage) -> None:
        super().__init__(seed, settings)
        self._coverage = coverage
        self._unseen = set(product(CONSTRUCTS.values(), PLACES)) - set(coverage.nestings)
        # A pair that no call can be planned for would otherwise be tried for ever.
        self._tried: Counter[tuple[str, str]] = Counter()

    def choose(self, question: Question) -> int:
        index = super().choose(question)
        if question.topic == "operator" and (wanted := _wanted(question)):
            self._tried[question.options[index], wanted.dtype] += 1
        return index

    def weight(self, question: Question, option: Any) -> float:
        wanted = _wanted(question)
        match question.topic:
            case "dtype" | "rank":
                return 1
            case "budget" if self._unseen:
                # Nested constructs need room, which an even split seldom leaves.
                return float(option + 1) ** 2
            case "operator" if wanted:
                return self._novelty(option, wanted.dtype)
            case "family" if wanted:
                names = operators_giving(wanted, self.settings)[option]
                return sum(self._novelty(name, wanted.dtype) for name in names)
            case "rule":
                is_new = any(
                    each == (_BUILT_BY.get(option, option), question.place)
                    or (each[1] == _OPENED_BY.get(option) and question.place == PLACES[0])
                    for each in self._unseen
                )
            case topic if topic in _BROUGHT_BY and option:
                is_new = any(
                    construct in _BROUGHT_BY[topic] or place == _OPENED_BY.get(topic)
                    for construct, place in self._unseen
                )
            case _:
                is_new = False
        return super().weight(question, option) * (_NOVELTY if is_new else 1)

    def _novelty(self, name: str, dtype: str) -> float:
        seen = self._coverage.operators[name, dtype] + self._tried[name, dtype]
        return 1 / seen if seen else _NOVELTY


def _wanted(question: Question) -> t.TensorType | None:
    type_ = question.hole.type if question.hole else None
    return type_ if isinstance(type_, t.TensorType) else None


def _placed(node: n.Node, place: str) -> Iterator[tuple[n.Node, str]]:
    yield node, place
    for number, child in enumerate(children(node)):
        inner = {n.Function: "function", n.Arm: "arm"}.get(type(node), place)
        yield from _placed(child, "branch" if isinstance(node, n.If) and number else inner)
