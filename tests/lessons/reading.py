from kit.lessons.slides import Text


def pane(slide, title):
    return next(pane for pane in slide.panes if pane.title.startswith(title))


def entries(slide, title):
    return {entry.name: entry.value for entry in pane(slide, title).entries}


def text(slide, title="Relay", style=None):
    found = next(p for p in slide.panes if isinstance(p, Text) and p.title.startswith(title))
    return "".join(piece for piece, own in found.pieces if style in (None, own))
