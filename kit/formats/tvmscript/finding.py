"""Finds TVMScript in prose and Python, by its decorators and indentation.

The search works on lines and does not parse. It therefore finds a module inside a string or a
function, and also a module with a syntax error, which can then be reported.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from kit.errors import InputError
from kit.formats.common.found import FoundProgram, Request
from kit.formats.common.paste import Paste, dedented, indent_of
from kit.formats.common.python import decorator, parse
from kit.formats.subject import Subject
from kit.formats.tvmscript.extraction import bare_module
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import is_private

_DECORATOR = re.compile(
    r"""(?:.*(?:\"\"\"|'''))?\s*(?P<code>@(?:\w+\.)*(?P<kind>ir_module|function|prim_func)\b)"""
)
_HEADER = re.compile(r"\s*(?:class|def)\s+(\w+)")
_CLASS = re.compile(r"\s*class (\w+):\s*")
_NOT_CODE = re.compile(r""""[^"\n]*"|'[^'\n]*'|#.*""")
_HEADING = re.compile(r"#{2,} ")
_TYPE_PARAMETERS = re.compile(r"^([ \t]*def \w+)\[([\w\s,:]*)\](?=\()", re.MULTILINE)
_TYPE_VARIABLE = re.compile(r"""\s*(\w+) = (?:typing\.)?TypeVar\(["']\1["']\)\s*""")
_MAX_DECORATOR_LINES = 8


@dataclass(frozen=True)
class _Definition:
    name: str
    kind: str
    first: int
    lines: list[str]

    @property
    def end(self) -> int:
        return self.first + len(self.lines)

    @property
    def source(self) -> str:
        """The source, padded with blank lines so that it keeps its line numbers."""
        return "\n" * self.first + "\n".join(self.lines) + "\n"


def tvmscript_modules(paste: Paste) -> Iterator[FoundProgram]:
    for region in paste.regions:
        for block in _joined(_blocks(paste.lines, region), paste.lines):
            make = partial(_module, paste, block)
            yield FoundProgram(block.name, block.first, block.source, make, _entries(block))


def _module(paste: Paste, block: _Definition, request: Request) -> Subject:
    source, declared = _without_type_parameters(block.source)
    above = paste.lines[paste.region_of(block.first).start : block.first]
    declared += [found[1] for found in map(_TYPE_VARIABLE.fullmatch, above) if found]
    bare = bare_module(source, declared, paste, request.notes)
    return TvmScriptModule.from_source(
        bare.source, paste.name, request.choose, bare.constants, request.trust, (), bare.line_shift
    )


def _blocks(lines: list[str], region: range) -> Iterator[_Definition]:
    number = region.start
    while number < region.stop:
        found = _DECORATOR.match(lines[number]) if "@" in lines[number] else None
        block = found and _block_at(lines, range(number, region.stop), found)
        if block and block.kind != "ir_module":
            block = _undecorated_class(lines, range(region.start, number), region) or block
        if found and block:
            before = "\n".join([*lines[region.start : number], found[0]])
            block = _within_string(block, before)
            yield block
        number = max(block.end if block else 0, number + 1)


def _undecorated_class(lines: list[str], above: range, region: range) -> _Definition | None:
    """Find a class whose `@I.ir_module` line was left out when the text was copied."""
    start = next((number for number in reversed(above) if lines[number].strip()), None)
    if start is None or not (header := _CLASS.fullmatch(lines[start])):
        return None
    body = dedented(lines[start : _end(lines, start, region.stop)], indent_of(lines[start]))
    return _Definition(header[1], "ir_module", start, body) if body[1:] else None


def _block_at(lines: list[str], rest: range, found: re.Match[str]) -> _Definition | None:
    headers = ((n, _HEADER.match(lines[n])) for n in rest[1:_MAX_DECORATOR_LINES])
    start, header = next(((n, header) for n, header in headers if header), (0, None))
    if header is None:
        return None
    # If the copied text starts at the @, its first line has lost its indentation.
    first = lines[rest.start][found.start("code") :]
    body = dedented(lines[rest.start + 1 : _end(lines, start, rest.stop)], indent_of(lines[start]))
    return _Definition(header[1], found["kind"], rest.start, [first, *body])


def _end(lines: list[str], start: int, stop: int) -> int:
    """Return the end of the definition that begins on line `start`, before trailing comments."""
    width, depth, end = indent_of(lines[start]), 0, start
    for number in range(start, stop):
        code = _NOT_CODE.sub("", lines[number])
        is_outside = number > start and depth <= 0 and indent_of(lines[number]) <= width
        if is_outside and (code.strip() or _HEADING.match(lines[number])):
            break
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        end = number + 1 if lines[number].partition("#")[0].strip() else end
    return end


def _within_string(block: _Definition, before: str) -> _Definition:
    for quotes in ('"""', "'''"):
        if before.count(quotes) % 2:
            inside = "\n".join(block.lines).partition(quotes)[0]
            return replace(block, lines=inside.rstrip().split("\n"))
    return block


def _joined(blocks: Iterator[_Definition], lines: list[str]) -> Iterator[_Definition]:
    """Join adjacent functions that call each other: they are a module without its class line."""
    run: list[_Definition] = []
    for block in [*blocks, None]:
        follows = block and run and not "".join(lines[run[-1].end : block.first]).strip()
        if not (follows and block and "ir_module" not in (block.kind, run[-1].kind)):
            if re.search(r"\b(cls|Module)\.", "".join(part.source for part in run)) and run[1:]:
                joined = [""] * (run[-1].end - run[0].first)
                for part in run:
                    joined[part.first - run[0].first : part.end - run[0].first] = part.lines
                run = [_Definition("Module", "function", run[0].first, joined)]
            yield from run
            run = []
        run += [block] if block else []


def _without_type_parameters(source: str) -> tuple[str, list[str]]:
    """Strip the `[n, m]` from `def main[n, m](...)`, and return the source and the names.

    TVM prints this on Python 3.12. Older Pythons cannot parse it, so `Document` cannot edit it.
    """
    lists = [found[2] for found in _TYPE_PARAMETERS.finditer(source)]
    names = [param.partition(":")[0].strip() for listed in lists for param in listed.split(",")]
    return _TYPE_PARAMETERS.sub(r"\1", source), list(filter(None, names))


def _entries(block: _Definition) -> list[str]:
    """Return the Relax functions, or else the kernels. Prefer public ones if there are any."""
    try:
        body = parse(_without_type_parameters(block.source)[0]).body
    except InputError:  # The error is reported later, if this module is chosen.
        return []
    members = body[0].body if isinstance(body[0], ast.ClassDef) else body
    functions = [node for node in members if isinstance(node, ast.FunctionDef)]
    relax = [node for node in functions if decorator(node).endswith("function")]
    group = relax or functions
    public = [function for function in group if not is_private(function)]
    return [function.name for function in public or group]
