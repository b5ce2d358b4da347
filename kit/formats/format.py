"""The interface of a program format. `registry.py` lists the formats that implement it.

A format's `Subject` says how one program is run, checked and drawn. Its `Format` has what needs
more than one program: finding and reading them, editing them, and observing their inner values.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kit.formats.common.found import FoundProgram
from kit.formats.common.paste import Paste
from kit.formats.subject import Subject
from kit.formats.watching import Watcher
from kit.reducer.search import Candidate
from kit.semantics.inputs import Inputs


class Reducible(NamedTuple):
    #: Where the search starts.
    start: Candidate
    #: Turns a checked candidate into a program that carries its inputs.
    realise: Callable[[Any], Subject]


class Format:
    """Every method has a default, which leaves that feature out."""

    #: How the probe for trusted scripts labels a program that it has captured.
    name: str
    #: How messages list it, as in "an ONNX model".
    description: str
    #: The classes of its programs.
    subjects: tuple[type[Subject], ...]

    def read_file(self, content: bytes, name: str, folder: Path | None) -> FoundProgram | None:
        """The program in a whole file, or None if the file is not of this format."""
        return None

    def find(self, paste: Paste) -> Iterable[FoundProgram]:
        """The programs that are written out in a text, perhaps among prose and Python."""
        return ()

    def read_captured(self, text: str, name: str) -> FoundProgram | None:
        """A program that a trusted script made, as the probe printed it."""
        return next(iter(self.find(Paste(text, name))), None)

    def port_script(self, script: str, release: str) -> str:
        """A trusted script, with what it holds of this format ported to that release of TVM."""
        return script

    def reducible(
        self, program: Any, input_sets: Sequence[Inputs], hints: Collection[str], name: str
    ) -> Reducible | None:
        """The first input set is the failing one, and `hints` are the words of TVM's message."""
        return None

    def converted(self, program: Any, inputs: Inputs) -> Subject | None:
        """The same program in a format that has more edits, for the reducer to try next."""
        return None

    def watcher(self, program: Any, inputs: Inputs) -> Watcher | None:
        """The means to observe inner values, with which the first wrong node is found."""
        return None
