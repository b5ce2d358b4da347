"""Short labels for types, constants and patterns, which fit inside a shape."""

from collections.abc import Callable

from kit.ir import nodes as n
from kit.ir.printer import tuple_text
from kit.ir.types import ANY, DataType, FuncType, RefType, TensorType, TupleType, Type

_SHORT_DTYPES = {"float": "f", "uint": "u", "int": "i"}
_MAX_ELEMENTS_SHOWN = 4


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def short_type(type_: Type) -> str:
    """Abbreviate a type. For example, `Tensor[(2, 3), float32]` becomes `f32[2×3]`."""
    match type_:
        case TensorType(shape, dtype):
            family = dtype.rstrip("0123456789")
            name = _SHORT_DTYPES.get(family, family) + dtype.removeprefix(family)
            extents = "×".join("?" if extent == ANY else str(extent) for extent in shape)
            return f"{name}[{extents}]" if shape else name
        case TupleType(fields):
            return tuple_text(map(short_type, fields))
        case FuncType(params, result):
            return f"({', '.join(map(short_type, params))}) → {short_type(result)}"
        case RefType(value):
            return f"ref({short_type(value)})"
        case DataType(name, args):
            return f"{name}[{', '.join(map(short_type, args))}]" if args else name
    return str(type_)


def short_constant(constant: n.Constant) -> str:
    """Format the elements of a small constant to three significant figures."""
    if constant.type.size > _MAX_ELEMENTS_SHOWN:
        return "constant"
    elements = ", ".join(
        f"{element:.3g}" if isinstance(element, float) else str(element)
        for element in constant.array.ravel().tolist()
    )
    return f"[{elements}]" if constant.type.shape else elements


def short_pattern(pattern: n.Pattern, name_of: Callable[[n.Var], str]) -> str:
    match pattern:
        case n.Var():
            return name_of(pattern)
        case n.TuplePattern(fields):
            return tuple_text(short_pattern(field, name_of) for field in fields)
        case n.ConstructorPattern(constructor, fields):
            inside = ", ".join(short_pattern(field, name_of) for field in fields)
            return f"{constructor}({inside})" if fields else constructor
    return "_"
