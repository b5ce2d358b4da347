"""Edits source text at the positions of its syntax nodes, and keeps comments and layout."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from kit.formats.common.python import parse
from kit.formats.ported import Edit

Placed = ast.expr | ast.stmt | ast.keyword | ast.arg

_COMMENT = re.compile(rb"#.*")


class Change(NamedTuple):
    """Replacement text for a range of UTF-8 bytes, the unit of the syntax tree's columns."""

    start: int
    end: int
    text: str


class Document:
    """Source text and its syntax tree. The methods return changes, and `apply` makes them."""

    def __init__(self, text: str, name: str = "<text>") -> None:
        self.name = name
        self.edits: list[Edit] = []
        self._load(text.encode())
        self._first_lines = list(range(1, len(self._starts) + 1))

    def _load(self, data: bytes) -> None:
        self._data = data
        self.text = data.decode()
        self.tree = parse(self.text, self.name)
        self._starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]

    def start(self, node: Placed) -> int:
        return self._starts[node.lineno - 1] + node.col_offset

    def end(self, node: Placed) -> int:
        return self._starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)

    def of(self, node: Placed) -> str:
        return self._data[self.start(node) : self.end(node)].decode()

    def replace(self, node: Placed, text: str, through: Placed | None = None) -> Change:
        return Change(self.start(node), self.end(through or node), text)

    def rename(self, node: ast.keyword | ast.Attribute, name: str) -> Change:
        if isinstance(node, ast.Attribute):
            return Change(self.end(node) - len(node.attr), self.end(node), name)
        return Change(self.start(node), self.start(node) + len(node.arg or ""), name)

    def drop(self, call: ast.Call, argument: ast.expr | ast.keyword) -> Change:
        """Remove an argument, and one of the commas beside it."""
        arguments: list[Placed] = [*call.args, *call.keywords]
        arguments.sort(key=self.start)
        start, end = self.start(argument), self.end(argument)
        if place := arguments.index(argument):
            before = self.end(arguments[place - 1])
            gap = _COMMENT.sub(lambda found: b" " * len(found[0]), self._data[before:start])
            return Change(before + gap.index(b","), end, "")
        following = self.start(arguments[1]) if arguments[1:] else self.end(call) - 1
        return Change(start, following, "")

    def add_keyword(self, call: ast.expr, text: str) -> Change:
        """Add a keyword to a call, or to a decorator that has no parentheses yet."""
        end = self.end(call)
        if not isinstance(call, ast.Call):
            return Change(end, end, f"({text})")
        if call.keywords:
            end = self.end(call.keywords[-1])
            return Change(end, end, f", {text}")
        closed = self._data[: end - 1].rstrip().endswith((b"(", b","))
        return Change(end - 1, end - 1, text if closed else f", {text}")

    def remove(self, statement: ast.stmt) -> Change:
        """Remove a statement, and its line if nothing else is on it."""
        start, end = self._starts[statement.lineno - 1], self._starts[statement.end_lineno or 1]
        if self._data[start:end].strip() == self.of(statement).encode():
            return Change(start, end, "")
        return self.replace(statement, "pass" if statement.col_offset else "")

    def prepend(self, function: ast.FunctionDef, statements: Iterable[str]) -> Change:
        first = function.body[0]
        line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        start = self._starts[line - 1]
        indent = self._data[start : start + first.col_offset].decode()
        return Change(start, start, "".join(f"{indent}{statement}\n" for statement in statements))

    def append(self, definition: ast.ClassDef, members: str) -> Change:
        """Add members after the last line of a class."""
        end, last = self._starts[definition.end_lineno or 1], definition.body[-1]
        indent = self._data[self._starts[last.lineno - 1] : self.start(last)].decode()
        newline = "" if self._data[:end].endswith(b"\n") else "\n"
        return Change(end, end, newline + textwrap.indent(members, indent) + "\n")

    def apply(self, changes: Iterable[Change], why: str = "") -> bool:
        """Make the changes, and return whether there were any. On overlap, the first one wins."""
        pieces, position, line, lines = [], 0, 0, self._first_lines[:1]
        for start, end, text in _non_overlapping(changes):
            kept, old = self._data[position:start], self._data[start:end].decode()
            lines += self._first_lines[line + 1 : line + 1 + kept.count(b"\n")]
            line += kept.count(b"\n")
            # A dropped argument takes the comma from the line before.
            shown = line + old.removesuffix(old.lstrip(", \n")).count("\n")
            self.edits.append(Edit(self._first_lines[shown], _one_line(old), _one_line(text), why))
            line += old.count("\n")
            lines += [self._first_lines[line]] * text.count("\n")
            if old.endswith("\n") and not text:
                lines[-1] = self._first_lines[line]
            pieces += [kept, text.encode()]
            position = end
        if pieces:
            self._first_lines = lines + self._first_lines[line + 1 :]
            self._load(b"".join([*pieces, self._data[position:]]))
        return bool(pieces)


def _non_overlapping(changes: Iterable[Change]) -> Iterator[Change]:
    reached = 0
    for change in sorted(set(changes), key=lambda c: (c.start, c.end > c.start, -c.end)):
        if change.start >= reached:
            reached = change.end
            yield change


def _one_line(text: str) -> str:
    return " ".join(text.split()).strip(", ")
