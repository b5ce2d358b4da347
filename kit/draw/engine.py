"""Calls to Graphviz. They take a lock, because the library has global state."""

import functools
import os
import threading
from pathlib import Path

import pygraphviz

LOCK = threading.Lock()
_STDERR = 2


def run_graphviz(dot: str, file_format: str, options: str = "") -> bytes:
    with LOCK:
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
