"""What a picture is made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from kit.ir.nodes import Node


class Kind(StrEnum):
    """The construct that a shape stands for. It chooses the outline and the colour."""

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
    #: A value from elsewhere in the picture, named in place of a very long edge.
    MENTION = "mention"
    #: Where an edge passes through a branch or an arm that only hands on a variable.
    JUNCTION = "junction"


class Link(StrEnum):
    VALUE = "value"
    #: From a function to its call, or from a match's subject to a pattern's variable.
    INDIRECT = "indirect"
    #: From one read or write of a ref to the next, which no value connects.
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
    #: What is wrong with its value, if it has been marked.
    fault: str = ""


@dataclass(eq=False)
class Box:
    """A function, a branch, a match arm, or a group of neighbours in a long program."""

    key: str
    kind: Kind
    title: str
    items: list[Vertex | Box] = field(default_factory=list)
    node: Node | None = None

    def walk(self) -> Iterator[Vertex | Box]:
        """Everything inside, in order of evaluation."""
        for item in self.items:
            yield item
            if isinstance(item, Box):
                yield from item.walk()

    def vertices(self) -> list[Vertex]:
        return [item for item in self.walk() if isinstance(item, Vertex)]


@dataclass(frozen=True)
class Edge:
    source: Vertex
    target: Vertex
    label: str = ""
    link: Link = Link.VALUE
    #: What to call the value, which may come from inside a folded `source`.
    carries: str = ""


@dataclass(frozen=True)
class Scene:
    """`root` is not drawn: its items are the global functions."""

    root: Box
    edges: list[Edge]


def mention_key(value: Vertex, use: Vertex) -> str:
    return f"{value.key}~{use.key}"


def owner_key(key: str) -> str:
    """The key of the value that a mention names. Any other key is its own."""
    return key.partition("~")[0]
