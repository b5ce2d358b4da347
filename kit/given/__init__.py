"""TVMScript modules that run as they were given, and Relay text that the kit cannot type.

`syntax` finds a module's functions, `parameters` says how its entry is called, `reader` says what
it means in the kit's IR, with `vocabulary` for each operator, and `outline` draws it. All work on
Python's syntax tree alone: nothing here needs TVM, or runs any of the text.
"""

from kit.given.module import GivenModule
from kit.given.relay import GivenRelay, relay_subject
from kit.given.syntax import Place

__all__ = ["GivenModule", "GivenRelay", "Place", "relay_subject"]
