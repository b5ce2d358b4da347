"""A run of the real generator that records how each hole was filled."""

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
    #: All the earlier answers.
    after: tuple[int, ...]


@dataclass(eq=False)
class Filling:
    """How one hole was filled. Holes are numbered from 1, in the order of filling."""

    number: int
    hole: Hole
    rule: str
    parent: Filling | None
    #: The variables in scope, newest first.
    scope: list[n.Var]
    answers: list[Answer]
    result: n.Var | None = None
    #: The number of variables after this hole and all its nested holes were filled.
    end: int = 0

    def ancestors(self) -> Iterator[Filling]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


class Derivation(Builder):
    """A builder that is also its own policy. It replays `answers`, then asks the random policy."""

    def __init__(
        self, hole: Hole, seed: int, settings: Settings, answers: Sequence[int] = ()
    ) -> None:
        self._given, self._random = answers, RandomPolicy(seed, settings)
        self._current: Filling | None = None
        self._rule_answer: list[Answer] = []
        self.fillings: list[Filling] = []
        #: The hole whose rule created each variable and global function. None stands for `main`.
        self.makers: dict[n.Var | str, Filling | None] = {"main": None}
        rules = [replace(rule, construct=partial(self._fill, rule)) for rule in RULES]
        super().__init__(settings, Choices(self), rules)
        body = bodies.body(self, self.main_scope, [], lambda: self.build(hole))
        main = n.Function(tuple(self.inputs), body, hole.type)
        self.module = Module({**self.functions, "main": main}, self.data_types)

    @property
    def missing_features(self) -> list[str]:
        """Require no construct, so that every applicable rule is offered."""
        return []

    def choose(self, question: Question) -> int:
        before = tuple(self.choices.record)
        # Always ask, so that replaying the policy's own answer does not change its later ones.
        chosen = self._random.choose(question)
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
        # A rule that has a cost receives the hole's budget minus one, so add that back.
        asked = replace(hole, budget=hole.budget + bool(rule.cost))
        filling = Filling(number, asked, rule.name, self._current, scope, self._rule_answer)
        self.fillings.append(filling)
        self._rule_answer = []
        self._set_current(filling)
        filling.result = rule.construct(self, hole)
        filling.end = len(self.types)
        self._set_current(filling.parent)
        return filling.result

    def _set_current(self, filling: Filling | None) -> None:
        for name in self.functions:
            self.makers.setdefault(name, self._current)
        self._current = filling
