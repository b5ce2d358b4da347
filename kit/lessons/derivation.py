"""A run of the real generator that records how each hole was filled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kit import ops
from kit.generator import bodies
from kit.generator.builder import Builder, Rule
from kit.generator.choices import Choices, Hole, Question
from kit.generator.policy import RandomPolicy
from kit.generator.rules import RULES
from kit.generator.settings import Settings
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module

#: The generator asks these again if the operator that was picked does not fit the hole.
_RETRIED = ("family", "operator")
_NARROWED_BY = {"rule": _RETRIED, "family": ("operator",)}


@dataclass(frozen=True)
class Answer:
    question: Question
    chosen: int
    #: All the earlier answers.
    after: tuple[int, ...]

    @property
    def option(self) -> object:
        return self.question.options[self.chosen]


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
    #: The operators that this hole's own rule called.
    operators: list[ops.Operator] = field(default_factory=list)

    def standing(self) -> dict[str, Answer]:
        """Return the last answer on each topic, unless the generator had to give it up."""
        latest: dict[str, Answer] = {}
        for answer in self.answers:
            if answer.question.topic == "family":
                latest.pop("operator", None)
            latest[answer.question.topic] = answer
        built = {
            "family": [operator.family for operator in self.operators],
            "operator": [operator.name for operator in self.operators],
        }
        if any(latest[topic].option not in built[topic] for topic in _RETRIED if topic in latest):
            return {topic: latest[topic] for topic in latest if topic not in ("rule", *_RETRIED)}
        return latest

    def ancestors(self) -> Iterator[Filling]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


class Derivation(Builder):
    """A builder that is also its own policy. It replays `answers`, then asks the random policy."""

    def __init__(
        self, hole: Hole, seed: int, settings: Settings, answers: Sequence[int] = ()
    ) -> None:
        self._again = partial(Derivation, hole, seed, settings)
        self.given, self._random = tuple(answers), RandomPolicy(seed, settings)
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
        if len(before) < len(self.given):
            chosen = self.given[len(before)]
        answer = Answer(question, chosen, before)
        if question.topic == "rule":
            self._rule_answer = [answer]
        elif self._current:
            self._current.answers.append(answer)
        return chosen

    def ways_to_change(self, filling: Filling, answer: Answer) -> dict[int, tuple[int, ...]]:
        """Return the options that the generator would honour, each with the answers to give it."""
        ways = {}
        for option in range(len(answer.question.options)):
            if option == answer.chosen:
                ways[option] = self.given
            elif (way := self._way(filling.number, answer, (*answer.after, option))) is not None:
                ways[option] = way
        return ways

    def _way(self, number: int, asked: Answer, given: tuple[int, ...]) -> tuple[int, ...] | None:
        """Try the answers. If the policy's operator then does not fit, try each of the others."""
        filling = self._again(given).fillings[number - 1]
        kept = filling.standing().get(asked.question.topic)
        topic = next(a.question.topic for a in filling.answers if a.after == given[:-1])
        if kept and kept.after == asked.after:
            return given
        following = next((other for other in filling.answers if other.after == given), None)
        if not following or following.question.topic not in _NARROWED_BY.get(topic, ()):
            return None
        longer = ((*given, option) for option in range(len(following.question.options)))
        return next(filter(None, (self._way(number, asked, more) for more in longer)), None)

    def operator(self, name: str, *args: n.Var, **attrs: n.AttrValue) -> n.Var:
        if self._current:
            self._current.operators.append(ops.lookup(name))
        return super().operator(name, *args, **attrs)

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
        if rule.name == "operator" and not filling.standing().keys() & _RETRIED:
            filling.rule = "leaf"  # No operator fitted.
        filling.end = len(self.types)
        self._set_current(filling.parent)
        return filling.result

    def _set_current(self, filling: Filling | None) -> None:
        for name in self.functions:
            self.makers.setdefault(name, self._current)
        self._current = filling
