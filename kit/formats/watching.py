"""Making a program output some of its inner values, ahead of its result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from kit.draw.parts import Vertex
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.types import TensorType, TupleType, Type, walk_type
from kit.ops.tensor import Array


@dataclass(frozen=True, eq=False)
class WatchPoint:
    """A value that the entry function computes on every run."""

    #: That of its vertex in the subject's picture.
    key: str
    tensors: int
    #: What computes it in the subject's reading, if there is one.
    node: n.Node | None


class Watcher(ABC):
    #: In the order in which they are computed.
    points: list[WatchPoint]

    @abstractmethod
    def watching(self, points: Sequence[WatchPoint]) -> Subject:
        """Its outputs are those of the spots, and then its own. Raises `InputError`."""

    def key_of(self, node: n.Node) -> str | None:
        """The vertex that stands for a node of the reading."""
        return None

    def result_key(self, program: Subject) -> str:
        """The vertex that stands for the entry's result."""
        entry = program.scene().root.items[0]
        return entry.key if isinstance(entry, Vertex) else entry.items[-1].key

    def suspects(self, wrong: WatchPoint | None) -> list[WatchPoint]:
        """The spots that may be the cause of a wrong value at that one, or else in the result."""
        return self.points[: self.points.index(wrong)] if wrong else self.points

    def comparable(self, point: WatchPoint, expected: Array, actual: Array) -> Array:
        """TVM's value at the spot, in the form in which the judge gives it."""
        return actual


def tensor_count(type_: Type) -> int:
    """0 if it holds anything that cannot be compared."""
    parts = list(walk_type(type_))
    comparable = all(isinstance(part, TensorType | TupleType) for part in parts)
    return sum(isinstance(part, TensorType) for part in parts) if comparable else 0
