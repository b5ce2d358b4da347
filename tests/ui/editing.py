"""Helpers that send the same messages as the Relay editor's view."""

from tests.ui.messages import ask


def text_of(explorer):
    explorer.viewer.set_state({"tab": "Relay"})
    return explorer.viewer.document["text"]


def type_text(explorer, text, caret=0, document=None):
    text_of(explorer)
    viewer = explorer.viewer
    document, serial = document or viewer.document["id"], viewer.answered + 1
    ask(viewer, "edit", document=document, text=text, caret=caret, serial=serial)
    assert (viewer.answered, viewer.document["text"]) == (serial, text)


def pick(explorer, words):
    """Put the caret before these words, and return what the inspector then shows."""
    text, viewer = text_of(explorer), explorer.viewer
    caret = len(text[: text.index(words)].encode("utf-16-le")) // 2
    ask(viewer, "move_caret", document=viewer.document["id"], caret=caret, serial=1)
    viewer.wait()
    return viewer.inspection


def covered(viewer, mark):
    """Return the text under a mark, whose range counts characters as JavaScript does."""
    start, end = mark["range"]
    return viewer.document["text"].encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def listed(viewer):
    return "".join(text for _, text in viewer.runs)
