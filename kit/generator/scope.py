"""A block under construction, and the variables that can be used in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from kit.ir.nodes import Binding, Var
from kit.ir.types import Type

# Limiting the look-back keeps uses near their definitions, and each choice constant in time.
_RECENT = 8
_SEARCHED = 40


@dataclass
class Scope:
    #: None for a global function, which cannot see outer variables.
    parent: Scope | None = None
    depth: int = 0
    place: str = "top level"
    #: Only the outer variables whose types pass this test are visible here.
    admits: Callable[[Type], bool] = lambda _: True
    bindings: list[Binding] = field(default_factory=list)
    #: Values that would be dead code unless they flow into this block's result.
    unused: list[Var] = field(default_factory=list)
    _visible: dict[Var, Type] = field(default_factory=dict)
    _by_type: dict[Type, list[Var]] = field(default_factory=lambda: defaultdict(list))

    def declare(self, var: Var, type_: Type) -> None:
        if var not in self._visible:
            self._visible[var] = type_
            self._by_type[type_].append(var)

    def hide(self, var: Var) -> None:
        self._by_type[self._visible.pop(var)].remove(var)

    def of_type(self, type_: Type) -> list[Var]:
        """Return the most recent variables of that type, newest first."""
        found = self._by_type.get(type_, [])[: -_RECENT - 1 : -1]
        if self.parent and len(found) < _RECENT and self.admits(type_):
            found += self.parent.of_type(type_)
        return found[:_RECENT]

    def where(self, fits: Callable[[Type], bool]) -> list[Var]:
        """Return the most recent variables whose types pass `fits`, newest first."""
        nearby = islice(self._newest_first(), _SEARCHED)
        return [var for var, type_ in nearby if fits(type_)][:_RECENT]

    @property
    def outermost(self) -> Scope:
        return self.parent.outermost if self.parent else self

    def _newest_first(self) -> Iterator[tuple[Var, Type]]:
        yield from reversed(self._visible.items())
        if self.parent:
            yield from (pair for pair in self.parent._newest_first() if self.admits(pair[1]))
