"""A block under construction, and the variables that can be used in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kit.ir.nodes import Binding, Var
from kit.ir.types import Type

# Looking only this far back keeps uses near their definitions, and the cost of a choice constant.
_RECENT = 8
_SEARCHED = 40


@dataclass
class Scope:
    #: None in a global function, which sees nothing outside itself.
    parent: Scope | None = None
    depth: int = 0
    place: str = "top level"
    #: Says which of the outer variables' types may be used here.
    admits: Callable[[Type], bool] | None = None
    bindings: list[Binding] = field(default_factory=list)
    #: Values that must still flow into this block's result, or else they would be dead.
    unused: list[Var] = field(default_factory=list)
    _visible: dict[Var, Type] = field(default_factory=dict)
    _by_type: dict[Type, list[Var]] = field(default_factory=lambda: defaultdict(list))

    def show(self, var: Var, type_: Type) -> None:
        if var not in self._visible:
            self._visible[var] = type_
            self._by_type[type_].append(var)

    def hide(self, var: Var) -> None:
        self._by_type[self._visible.pop(var)].remove(var)

    def of_type(self, type_: Type) -> list[Var]:
        """The latest variables of that type, newest first."""
        found = self._by_type.get(type_, [])[: -_RECENT - 1 : -1]
        if self.parent and len(found) < _RECENT and (not self.admits or self.admits(type_)):
            found += self.parent.of_type(type_)
        return found[:_RECENT]

    def where(self, fits: Callable[[Type], bool]) -> list[Var]:
        """The latest variables whose types fit, newest first."""
        nearby = zip(range(_SEARCHED), self._newest_first(), strict=False)
        return [var for _, (var, type_) in nearby if fits(type_)][:_RECENT]

    @property
    def outermost(self) -> Scope:
        return self.parent.outermost if self.parent else self

    def _newest_first(self) -> Iterator[tuple[Var, Type]]:
        yield from reversed(self._visible.items())
        if self.parent:
            outer = self.parent._newest_first()
            yield from (each for each in outer if not self.admits or self.admits(each[1]))
