"""Relay's operators. Each is one `Operator` record, defined in its family's module."""

from kit.ops.checks import Mistyped
from kit.ops.emit import Operand
from kit.ops.operator import Input, Operator, giving
from kit.ops.space import Plan, Space
from kit.ops.table import OPERATORS, lookup, register
from kit.ops.tensor import Tensor, Undefined

__all__ = [
    "OPERATORS",
    "Input",
    "Mistyped",
    "Operand",
    "Operator",
    "Plan",
    "Space",
    "Tensor",
    "Undefined",
    "giving",
    "lookup",
    "register",
]
