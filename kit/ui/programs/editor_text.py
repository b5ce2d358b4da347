"""A Relay program as the editor shows it: its text, and the data that is too bulky to show."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from kit import api
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.ir.metadata import Metadata, split_metadata
from kit.ir.printer import VERSION_LINE, listing
from kit.ir.span import Source
from kit.semantics.input_comment import read_input_comment, write_input_comment
from kit.semantics.inputs import Inputs, checked_sets

_INPUTS_LINE = re.compile(r"^([ \t]*// )(?=inputs: \{)", re.MULTILINE)
#: Characters that come with pasted text and cannot be seen, such as a byte order mark.
_INVISIBLE = re.compile("[\ufeff\u200b-\u200f\u2060]")
#: Inputs that take more characters than this are hidden. Shorter ones can be edited.
_SHOWN_INPUTS = 2_000
_BACKED_UP_ELEMENTS = 10_000
_BACKED_UP_METADATA = 200_000


@dataclass(frozen=True, eq=False)
class Hidden:
    """The inputs and the metadata section that a text uses when it has none of its own."""

    input_sets: tuple[Inputs, ...] = ()
    section: str = ""

    @classmethod
    def read(cls, text: str) -> Hidden:
        return cls(read_input_comment(Source("<hidden>", text)), split_metadata(text)[1])

    @cached_property
    def metadata(self) -> Metadata | None:
        return Metadata.find(Source("<hidden>", self.section))

    @cached_property
    def backup(self) -> str:
        """The text that `read` takes, less any part that is too large for the browser to keep."""
        elements = sum(array.size for inputs in self.input_sets for array in inputs.values())
        inputs = write_input_comment(self.input_sets) if elements <= _BACKED_UP_ELEMENTS else ""
        return f"{inputs}\n{self.section if len(self.section) <= _BACKED_UP_METADATA else ''}"

    def added_to(self, text: str) -> str:
        """Return `text` with the hidden data that it uses, as the contents of a file."""
        code, section = split_metadata(text)
        inputs = "" if _INPUTS_LINE.search(code) else write_input_comment(self.input_sets)
        section = section or (self.section if re.search(r"\bmeta\s*\[", code) else "")
        parts = [part.rstrip("\n") for part in (code, inputs, section) if part]
        return "\n\n".join(parts) + "\n" if inputs or section else text


@dataclass(frozen=True, eq=False)
class EditorText:
    text: str
    program: Program
    #: Each node's range in the text. Nodes that the prelude supplied have none.
    ranges: Mapping[n.Node, tuple[int, int]]
    hidden: Hidden
    #: Why the program has lost its inputs, if it has.
    misfit: str = ""

    @classmethod
    def of(cls, program: Program) -> EditorText:
        """Open the text that the program was parsed from, or print the program if there is none."""
        if not program.written or "\r" in program.written:
            printed = listing(program.module)
            code, section = split_metadata(printed.text)
            hidden = Hidden(program.input_sets, section)
            return cls(code.rstrip() + "\n", program, printed.ranges, hidden)
        code, section = split_metadata(program.written)
        # A program from a bug report is padded, so that its errors give the report's line numbers.
        start = len(code) - len(code.lstrip("\n"))
        ranges, hidden = _ranges(program, program.written, start), Hidden((), section)
        end = max(end for _, end in ranges.values()) + start
        lines = code[end:].split("\n")
        if sum(map(len, filter(_INPUTS_LINE.match, lines))) > _SHOWN_INPUTS:
            code = code[:end] + "\n".join(line for line in lines if not _INPUTS_LINE.match(line))
            hidden = Hidden(program.input_sets, section)
        return cls(code[start:].rstrip() + "\n", program, ranges, hidden)

    @classmethod
    def parse(cls, text: str, name: str, hidden: Hidden) -> EditorText:
        """Raises `ProgramError`, whose span gives offsets into `text`."""
        code = _INVISIBLE.sub(" ", text)
        program = Program.from_text(code, name, hidden.metadata)
        wanted = program.input_types
        sets = program.input_sets or tuple(
            {key: array for key, array in inputs.items() if key in wanted}
            for inputs in hidden.input_sets
        )
        misfit = ""
        try:
            if sets:
                checked_sets(sets, wanted, "The saved inputs do not fit @main")
        except InputError as error:
            sets, misfit = (), str(error)
        return cls(text, replace(program, input_sets=sets), _ranges(program, code), hidden, misfit)

    def saved(self) -> str:
        """Return the text of a file that `kit.load` reads as this program, with its comments."""
        text = _INPUTS_LINE.sub(r"\1unused ", self.text) if self.misfit else self.text
        text = replace(self.hidden, input_sets=self.program.input_sets).added_to(text)
        # A lone expression is not recognised as Relay without the version line.
        return text if VERSION_LINE in text or self._reads_back(text) else f"{VERSION_LINE}\n{text}"

    def _reads_back(self, text: str) -> bool:
        with suppress(InputError):
            found = api.parse(text)
            return isinstance(found, Program) and found.same_as(self.program)
        return False

    def nodes_at(self, offset: int) -> list[n.Node]:
        """Return the nodes that touch this offset, innermost first. Indentation is skipped."""
        ranges, line_start = self.ranges, self.text.rfind("\n", 0, offset) + 1
        line = self.text[line_start:].partition("\n")[0]
        offset = max(offset, line_start + len(line) - len(line.lstrip()))
        around = [node for node, (start, end) in ranges.items() if start <= offset <= end]
        around.sort(key=lambda node: ranges[node][1] - ranges[node][0])
        # The graph draws a binding, its variable and the variable's uses as the bound value.
        values = {node.var: node.value for node in ranges if isinstance(node, n.Binding)}

        def drawn(node: n.Node) -> n.Node:
            while isinstance(node, n.Local | n.Binding) or node in values:
                node = values[node] if isinstance(node, n.Var) else node.var
            return node

        return [drawn(node) for node in around]

    def types_by_line(self) -> str:
        """Return a line for each line of the text, with the types of what that line defines."""
        starts = [0, *(newline.end() for newline in re.finditer("\n", self.text))]
        types, functions = self.program.types, self.program.module.functions
        globals_: dict[n.Node, str] = {body: f"@{name}" for name, body in functions.items()}
        named: defaultdict[int, list[str]] = defaultdict(list)
        outermost: dict[int, str] = {}
        for node in self.program.module.walk():
            if node not in self.ranges:
                continue
            start, end = self.ranges[node]
            line = bisect_right(starts, start) - 1
            if isinstance(node, n.Var) and node.name != "_":
                named[line].append(f"{self.text[start:end].partition(':')[0]}: {types[node]}")
            elif node in globals_:
                named[line].append(f"{globals_[node]}: {types[node]}")
            elif isinstance(node, n.Expr) and not isinstance(node, n.Block):
                outermost.setdefault(line, str(types[node]))
        lines = range(len(starts))
        return "\n".join(";  ".join(named[line]) or outermost.get(line, "") for line in lines)


def _ranges(program: Program, text: str, start: int = 0) -> dict[n.Node, tuple[int, int]]:
    """Return the ranges of the nodes that were parsed from `text`, counting from `start`."""
    return {
        node: (node.span.start - start, node.span.end - start)
        for node in program.module.walk()
        if node.span and node.span.source.text is text
    }
