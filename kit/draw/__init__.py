"""Programs as data-flow pictures.

`flow` turns a program into nested boxes of vertices, `folding` chooses how much of that to show,
`dot_text` writes it for Graphviz, and `layout` has Graphviz place and paint it.
"""

from kit.draw import layout
from kit.draw.dot_text import to_dot
from kit.draw.folding import Diagram
from kit.semantics.typed import TypedProgram

__all__ = ["Diagram", "dot", "png", "svg"]


def dot(program: TypedProgram) -> str:
    """The program in Graphviz's language. Prelude functions and big programs are folded."""
    return to_dot(Diagram(program).scene())


def svg(program: TypedProgram) -> str:
    """A standalone picture. Each shape's `data-key` ends in its number in `module.ids`."""
    return layout.svg(dot(program))


def png(program: TypedProgram) -> bytes:
    return layout.png(dot(program))
