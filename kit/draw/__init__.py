"""Data-flow diagrams of programs.

`flow` turns a program into nested boxes of vertices, `folding` chooses which boxes are open,
`dot_text` emits the result as DOT, and `layout` renders it with Graphviz.
"""

from kit.draw import layout
from kit.draw.folding import Diagram

__all__ = ["Diagram", "layout"]
