"""Programs as data-flow pictures.

`flow` turns a program into nested boxes of vertices, `folding` chooses how much of that to show,
`dot_text` writes it for Graphviz, and `layout` has Graphviz place and paint it.
"""

from kit.draw import layout
from kit.draw.folding import Diagram

__all__ = ["Diagram", "layout"]
