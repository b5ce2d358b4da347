"""Reading slides as a student sees them."""

from kit.draw.dot_text import from_dot
from kit.lessons.slides import Choice, Graph, Text


def pane(slide, title):
    return next(pane for pane in slide.panes if pane.title.startswith(title))


def entries(slide, title):
    return {entry.name: entry.value for entry in pane(slide, title).entries}


def text(slide, title="Relay", style=None):
    found = next(p for p in slide.panes if isinstance(p, Text) and p.title.startswith(title))
    return "".join(piece for piece, own in found.pieces if style in (None, own))


def shapes(graph: Graph, style=None):
    """Return the title and the second line of each shape that has the style."""
    return [
        (vertex.title, graph.notes.get(vertex.key, vertex.type))
        for vertex in sorted(
            from_dot(graph.dot).root.vertices(), key=lambda v: graph.dot.index(v.key)
        )
        if style in (None, graph.styles.get(vertex.key, ""))
    ]


def choices(slide):
    return {pane.title: pane for pane in slide.panes if isinstance(pane, Choice)}


def press(lesson, step, title, option):
    """Press one of the generator's buttons, and return the slide that is then shown."""
    lesson.wait()
    lesson.player.go(step)
    lesson.player.choose(title, option)
    return lesson.slides[lesson.player.step]


def saying(slides, words):
    return [slide for slide in slides if words in slide.caption]
