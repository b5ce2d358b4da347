"""Another Relax spelling for some calls of an operator, as data. It steps around TVM's faults."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jinja2

from kit.ir import nodes as n
from kit.ir.types import TensorType, TupleType, Type
from kit.ops import Operand, lookup
from kit.semantics.typed import TypedProgram

Operands: TypeAlias = Sequence[Operand | tuple[Operand, ...]]

_JINJA = jinja2.Environment(undefined=jinja2.StrictUndefined)
_expression = functools.cache(_JINJA.compile_expression)
_template = functools.cache(_JINJA.from_string)


@dataclass(frozen=True)
class Respelling:
    """`when` and `spelling` are Jinja. They see the call's attributes by name, and also:

    op            the operator's name
    args          the operands. Each prints as itself and has a `type`; a list input is a tuple
    dtype         that of the first tensor operand
    usual(...)    the usual spelling, for these operands or texts. Keywords replace attributes
    """

    operators: Sequence[str]
    spelling: str
    when: str = "true"

    def covers(self, call: n.OpCall, program: TypedProgram) -> bool:
        if call.op not in self.operators:
            return False
        operands = [_nameless(program.types[arg]) for arg in call.args]
        return bool(_expression(self.when)(_context(call, operands)))

    def spell(self, call: n.OpCall, operands: Operands) -> str:
        text = _template(self.spelling).render(_context(call, operands))
        return " ".join(text.split()).replace("( ", "(").replace(" )", ")")


def _context(call: n.OpCall, operands: Operands) -> dict[str, Any]:
    operator = lookup(call.op)
    first = operands[0][0] if isinstance(operands[0], tuple) else operands[0]

    def usual(*given: Any, **changed: n.AttrValue) -> str:
        typed = [
            Operand(new, old.type) if isinstance(new, str) and isinstance(old, Operand) else new
            for new, old in zip(given, operands, strict=True)
        ]
        return operator.to_relax(typed, call.attrs | changed)

    defaults = {name: attribute.default for name, attribute in operator.attributes.items()}
    own = {"op": call.op, "args": operands, "dtype": first.type.dtype, "usual": usual}
    return defaults | call.attrs | own


def _nameless(type_: Type) -> Any:
    if isinstance(type_, TupleType):
        return tuple(map(_nameless, type_.fields))
    assert isinstance(type_, TensorType)
    return Operand("", type_)
