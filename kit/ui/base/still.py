"""The picture that a saved notebook shows in place of a widget whose kernel has gone.

A widget's output holds its live view and a picture, and most readers fall back to the picture.
JupyterLab does not: it prints "model not found". So a second, hidden output repeats the picture,
with a style sheet that swaps the two outputs whenever the live view is empty.
"""

import base64
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

from IPython.display import publish_display_data

from kit.ui.base.panel import view_files

# An untrusted notebook loses the style sheet and attributes without a value, but keeps these.
_START = '<div class="rl-still" hidden="hidden" style="display: none">'
_NOTE = "<p>This is a saved view. Run the cell to use the widget.</p>"


class KeepsStill:
    """A base class for anything whose `_repr_mimebundle_` holds a widget."""

    _repr_mimebundle_: Callable[..., dict[str, Any]]

    def _ipython_display_(self) -> None:
        bundle = {"text/plain": repr(self)} | self._repr_mimebundle_()
        publish_display_data(bundle)  # type: ignore[no-untyped-call]
        style = f"<style>{view_files('still.css')}</style>"
        still = f"{_START}{style}{_NOTE}{_as_html(bundle)}</div>"
        publish_display_data({"text/html": still})  # type: ignore[no-untyped-call]


def is_hidden_still(bundle: Mapping[str, Any]) -> bool:
    return str(bundle.get("text/html", "")).startswith(_START)


def _as_html(bundle: Mapping[str, Any]) -> str:
    if "text/html" in bundle:
        return str(bundle["text/html"])
    words = escape(bundle["text/plain"])
    for kind in ("image/svg+xml", "image/png"):
        if picture := bundle.get(kind):
            data = base64.b64encode(picture.encode() if isinstance(picture, str) else picture)
            return f'<img alt="{words}" src="data:{kind};base64,{data.decode()}">'
    return f"<pre>{words}</pre>"
