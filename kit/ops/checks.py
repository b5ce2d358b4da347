"""The checks that forward type rules share, and the errors that they raise."""

from collections.abc import Sequence

from kit.ir.types import Shape, TensorType


class Mistyped(Exception):
    """A call is ill-typed. The message says why, and the type checker adds the source location."""


class Unimplemented(Mistyped):
    """Real Relay may accept the call, but the kit lacks the operator or an attribute's value."""


class UnknownOperator(Unimplemented):
    def __init__(self, name: str, advice: str) -> None:
        super().__init__(f"unknown operator {name}{advice}")
        self.name = name


def require_implemented(condition: object, reason: str) -> None:
    if not condition:
        raise Unimplemented(reason)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Mistyped(reason)


def require_rank(x: TensorType, rank: int, role: str = "data") -> None:
    if x.rank != rank:
        raise Mistyped(f"the {role} must have rank {rank}, but {x} has rank {x.rank}")


def require_shape(x: TensorType, shape: Shape, role: str) -> None:
    if x.shape != shape:
        raise Mistyped(f"the {role} must be {TensorType(shape, x.dtype)}, not {x}")


def common_dtype(*types: TensorType) -> str:
    for other in types[1:]:
        if other.dtype != types[0].dtype:
            raise Mistyped(f"{types[0]} and {other} differ in dtype; convert one with cast")
    return types[0].dtype


def broadcast(left: Shape, right: Shape) -> Shape:
    if left == right:
        return left
    rank = max(len(left), len(right))
    pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (left, right)), strict=True))
    for a, b in pairs:
        if a != b and 1 not in (a, b):
            raise Mistyped(
                f"shapes {left} and {right} do not broadcast: "
                f"extents {a} and {b} differ, and neither is 1"
            )
    return tuple(b if a == 1 else a for a, b in pairs)


def axis_in(rank: int, axis: int) -> int:
    """Check an axis and return it as non-negative. A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise Mistyped(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def same_type_along(x: TensorType, axis: int) -> TensorType:
    """Type a call that works along one axis and keeps its operand's type."""
    axis_in(x.rank, axis)
    return x


def axes_in(rank: int, axes: Sequence[int]) -> tuple[int, ...]:
    found = tuple(axis_in(rank, axis) for axis in axes)
    if len(set(found)) < len(found):
        raise Mistyped(f"the list {list(axes)} names the same axis twice")
    return found


def splice(shape: Shape, axis: int, *extents: int) -> Shape:
    """Replace one axis of the shape with zero or more extents."""
    return shape[:axis] + extents + shape[axis + 1 :]
