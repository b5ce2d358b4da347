"""The operators that might give a type."""

from collections.abc import Mapping
from functools import lru_cache

from kit import ops
from kit.ir.types import TensorType


def operators_giving(
    wanted: TensorType, families: tuple[str, ...] | None = None
) -> Mapping[str, list[str]]:
    """Their names, by family."""
    # The table is part of the key, since users may register an operator or replace one.
    return _search(wanted, families, tuple(ops.OPERATORS.values()))


@lru_cache(maxsize=4096)
def _search(
    wanted: TensorType, families: tuple[str, ...] | None, table: tuple[ops.Operator, ...]
) -> Mapping[str, list[str]]:
    found: dict[str, list[str]] = {}
    for operator in table:
        if (families is None or operator.family in families) and operator.may_give(wanted):
            found.setdefault(operator.family, []).append(operator.name)
    return found
