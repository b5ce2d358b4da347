"""From one binding for every step to text that a person might have written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import children, map_children, walk

# These have no effects, so it does not matter when they are evaluated, or whether.
_MOVABLE = (n.OpCall, n.Constant, n.Tuple, n.Project, n.Construct, n.Global)
_TALLEST_LINE = 2


def tidy(module: Module) -> Module:
    functions = {}
    for name, function in module.functions.items():
        uses = Counter(node.var for node in walk(function) if isinstance(node, n.Local))
        functions[name] = map_children(function, _Tidier(uses).visit)
    return Module(functions, module.data_types)


class _Tidier:
    def __init__(self, uses: Counter[n.Var]) -> None:
        self._uses = uses

    def visit(self, node: n.Node) -> n.Node:
        if isinstance(node, n.Constant) and not node.type.size:
            # Real Relay cannot load an empty tensor from the metadata.
            return n.OpCall("zeros", (), {"shape": node.type.shape, "dtype": node.type.dtype})
        if not isinstance(node, n.Block):
            return map_children(node, self.visit)
        # Backwards, so that dropping one binding frees those that only it used.
        alive = []
        for binding in reversed(node.bindings):
            value = binding.value
            if not self._uses[binding.var] and isinstance(value, (*_MOVABLE, n.Local, n.RefRead)):
                self._uses.subtract(each.var for each in walk(value) if isinstance(each, n.Local))
            else:
                alive.append(map_children(binding, self.visit))

        kept: dict[n.Var, n.Binding] = {}
        for binding in reversed(alive):
            kept[binding.var] = replace(binding, value=self._inline_into(binding.value, kept))
        result = node.result
        if kept and isinstance(result, n.Local) and result.var is next(reversed(kept)):
            last = kept[result.var]
            if self._uses[last.var] == 1 and not last.var.annotation:
                result = kept.pop(last.var).value
        return n.block(tuple(kept.values()), result)

    def _inline_into(self, value: n.Expr, kept: dict[n.Var, n.Binding]) -> n.Expr:
        inlined: dict[n.Node, n.Expr] = {}
        for operand in _operands(value):
            if not isinstance(operand, n.Local) or self._uses[operand.var] != 1:
                continue
            binding = kept.get(operand.var)
            if not binding or not isinstance(binding.value, _MOVABLE):
                continue
            # An enclosing constructor's type pins this one's, so its annotation can go.
            nested = isinstance(value, n.Construct) and isinstance(binding.value, n.Construct)
            if nested or (not binding.var.annotation and _height(binding.value) < _TALLEST_LINE):
                inlined[operand] = kept.pop(operand.var).value
        return map_children(value, lambda child: inlined.get(child, child))


def _operands(value: n.Expr) -> Iterator[n.Node]:
    """The children that are always evaluated."""
    if isinstance(value, n.If | n.Match):
        yield children(value)[0]
    elif not isinstance(value, n.Function | n.Block):
        yield from children(value)


def _height(node: n.Node) -> int:
    below = max(map(_height, children(node)), default=0)
    return below + isinstance(node, n.OpCall | n.Construct)
