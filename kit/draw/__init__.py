"""Data-flow diagrams of programs.

`flow` turns a program into nested boxes of vertices, and `folding` chooses which boxes are open.
`captions` sizes each shape from its text, `placement` has Graphviz arrange the shapes of a
function, `columns` and `packing` fit the functions to a canvas, and `svg_text` writes the picture.
No step measures a font. `dot_text` writes a diagram as DOT, which `layout` renders as SVG or PNG.
"""

from kit.draw import layout
from kit.draw.folding import Diagram
from kit.draw.geometry import Room

__all__ = ["Diagram", "Room", "layout"]
