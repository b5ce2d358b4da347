"""The generator's own builder and rules, with notes on how each hole was filled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kit.generator import bodies
from kit.generator.builder import Builder, Rule
from kit.generator.choices import Choices, Hole, Question
from kit.generator.policy import RandomPolicy
from kit.generator.rules import RULES
from kit.generator.settings import Settings
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module


@dataclass(frozen=True)
class Answer:
    question: Question
    chosen: int
    #: All the answers before it.
    after: tuple[int, ...]


@dataclass(eq=False)
class Filling:
    """Holes are numbered from 1, in the order in which they are filled."""

    number: int
    hole: Hole
    rule: str
    parent: Filling | None
    #: Newest first.
    scope: list[n.Var]
    answers: list[Answer]
    result: n.Var | None = None
    #: How many variables there were, once it and the holes within it were filled.
    end: int = 0

    def ancestors(self) -> Iterator[Filling]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


class Derivation(Builder):
    """It is its own policy: the `answers` come first, and the usual policy gives the rest."""

    def __init__(
        self, hole: Hole, seed: int, settings: Settings, answers: Sequence[int] = ()
    ) -> None:
        self._given, self._usual = answers, RandomPolicy(seed, settings)
        self._current: Filling | None = None
        self._rule_answer: list[Answer] = []
        self.fillings: list[Filling] = []
        #: The hole whose own rule made each variable and global function. None stands for `main`.
        self.makers: dict[n.Var | str, Filling | None] = {"main": None}
        rules = [replace(rule, construct=partial(self._fill, rule)) for rule in RULES]
        super().__init__(settings, Choices(self), rules)
        body = bodies.body(self, self.main_scope, [], lambda: self.build(hole))
        main = n.Function(tuple(self.inputs), body, hole.type)
        self.module = Module({**self.functions, "main": main}, self.data_types)

    @property
    def missing_features(self) -> list[str]:
        """No construct is owed, so that every rule that fits is on offer."""
        return []

    def choose(self, question: Question) -> int:
        before = tuple(self.choices.record)
        # Asked in any case, so that to repeat its own answer changes nothing later.
        chosen = self._usual.choose(question)
        if len(before) < len(self._given):
            chosen = self._given[len(before)]
        answer = Answer(question, chosen, before)
        if question.topic == "rule":
            self._rule_answer = [answer]
        elif self._current:
            self._current.answers.append(answer)
        return chosen

    def variable(self, hint: str, type_: t.Type, annotated: bool = False) -> n.Var:
        var = super().variable(hint, type_, annotated)
        self.makers[var] = self._current
        return var

    def _fill(self, rule: Rule, _builder: Builder, hole: Hole) -> n.Var:
        number, scope = len(self.fillings) + 1, self.scope.where(lambda _: True)
        # A rule that has a cost is handed one operator less than the hole had.
        asked = replace(hole, budget=hole.budget + bool(rule.cost))
        filling = Filling(number, asked, rule.name, self._current, scope, self._rule_answer)
        self.fillings.append(filling)
        self._rule_answer = []
        self._turn_to(filling)
        filling.result = rule.construct(self, hole)
        filling.end = len(self.types)
        self._turn_to(filling.parent)
        return filling.result

    def _turn_to(self, filling: Filling | None) -> None:
        for name in self.functions:
            self.makers.setdefault(name, self._current)
        self._current = filling
