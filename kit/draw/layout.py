"""Rendering with Graphviz. Calls take a lock, because the library has global state."""

import functools
import os
import re
import threading
from pathlib import Path

import pygraphviz

_LOCK = threading.Lock()
_STDERR = 2
# Twice a screen's resolution, but no more than 6,000 pixels a side.
_PNG_OPTIONS = "-Gdpi=150 -Gsize=40,40"

_INVISIBLE = re.compile(r"<!--.*?-->\n?|<title>.*?</title>\n?", re.DOTALL)


def svg(dot: str) -> str:
    """Return an `<svg>` element. Ids become `data-key`s, since a page may hold many diagrams."""
    document = _draw(dot, "svg").decode()
    element = document[document.index("<svg") :]
    return _INVISIBLE.sub("", element).replace('<g id="', '<g data-key="')


def png(dot: str) -> bytes:
    return _draw(dot, "png", _PNG_OPTIONS)


def _draw(dot: str, file_format: str, options: str = "") -> bytes:
    with _LOCK:
        _load_fonts_quietly()
        return bytes(pygraphviz.AGraph(string=dot).draw(None, file_format, "dot", options))


@functools.cache
def _load_fonts_quietly() -> None:
    """Hide the warnings that the wheel's old Fontconfig prints once about newer font settings."""
    stderr = os.dup(_STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
            pygraphviz.AGraph(string="digraph { text }").draw(None, "svg", "dot")
    finally:
        os.dup2(stderr, _STDERR)
        os.close(stderr)
