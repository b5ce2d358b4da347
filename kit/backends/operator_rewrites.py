"""Some calls of an operator, and another spelling for them, as the catalogue states these."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jinja2
import numpy as np

from kit.ir import nodes as n
from kit.ir.literals import format_attribute
from kit.ir.parser import parse_module
from kit.ir.types import FLOATS, TensorType, TupleType, Type
from kit.ops import Operand, lookup
from kit.semantics.typed import TypedProgram

Operands: TypeAlias = Sequence[Operand | tuple[Operand, ...]]


def _literal(value: float | str, dtype: str) -> str:
    """Relay's text for a number, or for the "min" or "max" of the dtype."""
    if value in ("min", "max"):
        value = getattr(np.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype), str(value))
    number = float(value) if dtype in FLOATS else int(value)
    return f"{number}{dtype[0]}{np.dtype(dtype).itemsize * 8}"


_JINJA = jinja2.Environment(undefined=jinja2.StrictUndefined)
_JINJA.globals["literal"] = _literal
_expression = functools.cache(_JINJA.compile_expression)
_template = functools.cache(_JINJA.from_string)


def holds(condition: str, /, **names: object) -> bool:
    """Whether a Jinja expression is true."""
    return bool(_expression(condition)(names))


@dataclass(frozen=True)
class Calls:
    """`when` is Jinja. It sees the call's attributes by name, and also:

    op            the operator's name
    args          the operands. Each prints as itself and has a `type`; a list input is a tuple
    dtype         that of the first tensor operand
    result        the call's type
    """

    operators: Sequence[str]
    when: str = field(default="true", kw_only=True)

    def covers(self, call: n.OpCall, program: TypedProgram) -> bool:
        if call.op not in self.operators:
            return False
        operands = [_operand("", program.types[arg]) for arg in call.args]
        return holds(self.when, **_context(call, operands), result=program.types[call])


@dataclass(frozen=True)
class OperatorRewrite(Calls):
    """`spelling` is Jinja that gives TVMScript or Relay's text. It sees what `when` does, and:

    usual(...)             the usual spelling, for these operands or texts. Keywords replace
                           attributes
    literal(value, dtype)  Relay's text for a number, or for "min" or "max"

    Only Relay's text sees `result`.
    """

    spelling: str

    def spell(self, call: n.OpCall, operands: Operands) -> str:
        def usual(*given: Any, **changed: n.AttrValue) -> str:
            typed = [
                Operand(new, old.type) if isinstance(new, str) and isinstance(old, Operand) else new
                for new, old in zip(given, operands, strict=True)
            ]
            return lookup(call.op).to_relax(typed, call.attrs | changed)

        return self.render(call, operands, usual=usual)

    def render(self, call: n.OpCall, operands: Operands, **more: object) -> str:
        text = _template(self.spelling).render(_context(call, operands), **more)
        return " ".join(text.split()).replace("( ", "(").replace(" )", ")")


def in_relay(
    operator_rewrites: Sequence[OperatorRewrite],
    call: n.OpCall,
    arg_types: Sequence[Type],
    result: Type,
) -> n.Expr:
    """What takes the place of a call that all of them cover. Its arguments are evaluated once."""
    names = [f"%operand{number}" for number in range(len(arg_types))]
    operands = tuple(map(_operand, names, arg_types))

    def spelled(call: n.OpCall, rewrite: OperatorRewrite, *later: OperatorRewrite) -> str:
        def usual(*given: Any, **changed: n.AttrValue) -> str:
            amended = replace(call, attrs=call.attrs | changed)
            # One call can meet two faults, each in an attribute of its own.
            if later and given == operands:
                return spelled(amended, *later)
            args = [f"({', '.join(map(str, g))},)" if isinstance(g, tuple) else g for g in given]
            attrs = [f"{name}={format_attribute(value)}" for name, value in amended.attrs.items()]
            return f"{call.op}({', '.join(map(str, args + attrs))})"

        return rewrite.render(call, operands, usual=usual, result=result)

    text = f"def @f({', '.join(names)}) {{ {spelled(call, *operator_rewrites)} }}"
    function = parse_module(text).functions["f"]
    return n.block(tuple(map(n.Binding, function.params, call.args)), function.body)


def _context(call: n.OpCall, operands: Operands) -> dict[str, Any]:
    first = operands[0][0] if isinstance(operands[0], tuple) else operands[0]
    defaults = {name: each.default for name, each in lookup(call.op).attributes.items()}
    return defaults | call.attrs | {"op": call.op, "args": operands, "dtype": first.type.dtype}


def _operand(text: str, type_: Type) -> Any:
    if isinstance(type_, TupleType):
        return tuple(_operand(f"{text}.{index}", each) for index, each in enumerate(type_.fields))
    assert isinstance(type_, TensorType)
    return Operand(text, type_)
