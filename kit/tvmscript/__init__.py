"""TVMScript as text: what may be parsed without trust, and how each release of TVM spells it.

Nothing here imports TVM, or evaluates the text.
"""

from kit.tvmscript.editing import Edit
from kit.tvmscript.permitted import check_permitted
from kit.tvmscript.respelling import Respelled, respell
from kit.tvmscript.syntax import CONSTANT_KEY, checks_well_formed, dotted, parse

__all__ = [
    "CONSTANT_KEY",
    "Edit",
    "Respelled",
    "check_permitted",
    "checks_well_formed",
    "dotted",
    "parse",
    "respell",
]
