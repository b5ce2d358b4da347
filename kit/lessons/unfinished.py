"""A derivation's program as it was when only its first few holes were filled.

An open hole becomes a call to a function that never returns, which can have any type. The
unfinished program can then be checked, printed and drawn like any other.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kit.draw.flow import data_flow
from kit.draw.parts import Kind, Scene
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.printer import Listing, listing
from kit.ir.traverse import children, map_children
from kit.lessons.derivation import Derivation, Filling
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class Unfinished:
    program: TypedProgram
    #: The call for each open hole. None marks a value that a later step creates as a by-product.
    holes: Mapping[n.Call, Filling | None]
    #: What the last step added: its bindings, and its uses of earlier values.
    newest: frozenset[n.Node]

    def label(self, call: n.Call) -> str:
        filling = self.holes[call]
        return f"?{filling.number}" if filling else "?"

    @cached_property
    def _own(self) -> Module:
        module = self.program.module
        never = {call.callee.name for call in self.holes if isinstance(call.callee, n.Global)}
        hidden = never | self.program.prelude_functions
        functions = {
            name: function for name, function in module.functions.items() if name not in hidden
        }
        return Module(functions, module.data_types)

    @cached_property
    def listing(self) -> Listing:
        return listing(self._own, show_meta_data=False)

    def scene(self) -> Scene:
        scene = data_flow(self.program)
        own = self._own.functions.values()
        scene.root.items = [box for box in scene.root.items if box.node in own]
        vertices = set(scene.root.vertices())
        for vertex in vertices:
            if isinstance(vertex.node, n.Call) and vertex.node in self.holes:
                vertex.kind, vertex.title = Kind.GROUP, self.label(vertex.node)
        return Scene(scene.root, [edge for edge in scene.edges if edge.target in vertices])


class _Use(NamedTuple):
    local: n.Local
    maker: Filling | None
    #: The number of variables that existed at this use. A block's result comes last.
    time: float


class DerivationSteps:
    """Finds each hole's place in the final program, since rules pass on only variables."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self._times = {var: time for time, var in enumerate(derivation.types)}
        functions = derivation.module.functions.items()
        uses = (
            use
            for name, function in functions
            for use in self._in(function, derivation.makers.get(name))
        )
        self.uses = sorted(uses, key=lambda use: use.time)
        #: For each use, the hole whose value it takes, and any holes that forward that value.
        self.places: dict[n.Local, list[Filling]] = {use.local: [] for use in self.uses}
        for filling in derivation.fillings:
            if place := next((use for use in self.uses if self._takes(use, filling)), None):
                self.places[place.local].append(filling)

    def after(self, step: int) -> Unfinished:
        return _Truncator(self, step).unfinished()

    def _in(self, node: n.Node, maker: Filling | None, time: float = math.inf) -> Iterator[_Use]:
        match node:
            case n.Local():
                yield _Use(node, maker, time)
            case n.Binding(var, value):
                yield from self._in(value, self.derivation.makers[var], self._times[var])
            case _:
                for child in children(node):
                    yield from self._in(
                        child, maker, math.inf if isinstance(node, n.Block) else time
                    )

    def _takes(self, use: _Use, filling: Filling) -> bool:
        if use.local.var is not filling.result or use.time < filling.end:
            return False
        around = {None, *filling.ancestors()}
        return use.maker in around and around.issuperset(self.places[use.local])


class _Truncator:
    def __init__(self, steps: DerivationSteps, step: int) -> None:
        self._steps, self._step = steps, step
        self._derivation = derivation = steps.derivation
        later = derivation.fillings[step:]
        self._open = [filling for filling in later if self._is_filled(filling.parent)]
        self._holes: dict[n.Call, Filling | None] = {}
        self._never: dict[str, n.Function] = {}
        self._newest: set[n.Node] = set()
        self._bound = {
            filling.result: (n.Var("value"), filling)
            for filling in self._open
            if self._needs_name(filling)
        }

    def unfinished(self) -> Unfinished:
        module = self._derivation.module
        functions = {
            name: map_children(self._with_made_params(function), self._cut)
            for name, function in module.functions.items()
            if not self._is_unmade(name)
        }
        program = TypedProgram.from_module(Module(functions | self._never, module.data_types))
        return Unfinished(program, self._holes, frozenset(self._newest))

    def _needs_name(self, filling: Filling) -> bool:
        """Return whether the hole creates a value that is so far unused, or used more than once."""
        var = filling.result
        maker = self._derivation.makers[var] if var else None
        if not maker or maker.number < filling.number or var in self._derivation.inputs:
            return False
        shown = (use.local for use in self._steps.uses if self._is_filled(use.maker))
        return sum(use.var is var and self._waiting(use) in (None, filling) for use in shown) != 1

    def _waiting(self, local: n.Local) -> Filling | None:
        return next(
            (filling for filling in self._steps.places[local] if filling in self._open), None
        )

    def _is_filled(self, filling: Filling | None) -> bool:
        return not filling or filling.number <= self._step

    def _is_unmade(self, made: n.Var | str) -> bool:
        return not self._is_filled(self._derivation.makers.get(made))

    def _is_newest(self, filling: Filling | None) -> bool:
        return filling is not None and filling.number == self._step

    def _with_made_params(self, function: n.Function) -> n.Function:
        params = tuple(param for param in function.params if not self._is_unmade(param))
        return replace(function, params=params)

    def _cut(self, node: n.Node) -> n.Node:
        if isinstance(node, n.Local):
            return self._use(node)
        if not isinstance(node, n.Block):
            return map_children(node, self._cut)
        kept = []
        for binding in node.bindings:
            if binding.var in self._bound:
                var, filling = self._bound[binding.var]
                kept.append(n.Binding(var, self._hole(binding.var, filling)))
            elif not self._is_unmade(binding.var):
                kept.append(map_children(binding, self._cut))
                if self._is_newest(self._derivation.makers[binding.var]):
                    self._newest.add(kept[-1])
        result = self._cut(node.result)
        assert isinstance(result, n.Expr)
        return n.block(tuple(kept), result)

    def _use(self, local: n.Local) -> n.Expr:
        waiting = self._waiting(local)
        if local.var in self._bound:
            var, filling = self._bound[local.var]
            if waiting in (None, filling):
                return n.Local(var)
        if waiting or self._is_unmade(local.var):
            return self._hole(local.var, waiting)
        if any(map(self._is_newest, self._steps.places[local])):
            self._newest.add(local)
        return local

    def _hole(self, var: n.Var, filling: Filling | None) -> n.Call:
        name = f"open_hole_{len(self._never)}"
        self._never[name] = n.Function((), n.Call(n.Global(name), ()), self._derivation.types[var])
        self._holes[call := n.Call(n.Global(name), ())] = filling
        return call
