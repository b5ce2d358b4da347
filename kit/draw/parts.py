"""The vertices, boxes and edges of a diagram."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from kit.ir.nodes import Node


class Kind(StrEnum):
    """The construct that a shape represents, which determines its outline and colour."""

    VARIABLE = "variable"
    CONSTANT = "constant"
    OPERATOR = "operator"
    TUPLE = "tuple"
    FUNCTION = "function"
    CALL = "call"
    CONSTRUCTOR = "constructor"
    MATCH = "match"
    BRANCH = "branch"
    REF = "ref"
    GROUP = "group"
    #: A label that names a distant value, in place of a very long edge.
    MENTION = "mention"
    #: A point where an edge passes through a branch or arm that only returns a variable.
    JUNCTION = "junction"


class Link(StrEnum):
    VALUE = "value"
    #: An edge from a function to its call, or from a match's subject to a pattern variable.
    INDIRECT = "indirect"
    #: An edge from one side effect to the next, which shows their order.
    ORDER = "order"
    RECURSION = "recursion"


@dataclass(eq=False)
class Vertex:
    key: str
    kind: Kind
    title: str
    type: str = ""
    #: The variable that the value is bound to, if any.
    name: str = ""
    node: Node | None = None
    is_folded_box: bool = False
    #: The error that `Diagram.mark` attached, if any.
    fault: str = ""


@dataclass(eq=False)
class Box:
    """A function, a branch, a match arm, or a group of adjacent items in a long program."""

    key: str
    kind: Kind
    title: str
    items: list[Vertex | Box] = field(default_factory=list)
    node: Node | None = None

    def walk(self) -> Iterator[Vertex | Box]:
        """Yield every nested item, in order of evaluation."""
        for item in self.items:
            yield item
            if isinstance(item, Box):
                yield from item.walk()

    def vertices(self) -> list[Vertex]:
        return [item for item in self.walk() if isinstance(item, Vertex)]

    def boxes(self, deep: bool = False) -> list[Box]:
        return [item for item in (self.walk() if deep else self.items) if isinstance(item, Box)]


@dataclass(frozen=True)
class Edge:
    source: Vertex
    target: Vertex
    label: str = ""
    link: Link = Link.VALUE
    #: The name of the value, which may be defined inside a folded `source`.
    carries: str = ""


@dataclass(frozen=True)
class Scene:
    """A graph to draw. `root` itself is not drawn, and its items are the global functions."""

    root: Box
    edges: list[Edge]


def mention_key(value: Vertex, use: Vertex) -> str:
    return f"{value.key}~{use.key}"


def owner_key(key: str) -> str:
    """Return the key of the value that a mention names. Other keys are returned unchanged."""
    return key.partition("~")[0]
