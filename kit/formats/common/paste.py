"""Pasted text, cleaned of what editors, terminals and Markdown have added.

Every line keeps its number, so that messages refer to the lines that the user sees.
"""

import ast
import builtins
import html
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise, takewhile

from kit import limits
from kit.errors import InputError
from kit.formats.common.python import bound_names, parse

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\ufeff\u200b-\u200f\u2060\xad\x1a\ud800-\udfff]")
_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u3000]")
_TYPESET_QUOTES = (('"', re.compile("[\u201c\u201d]")), ("'", re.compile("[\u2018\u2019]")))
_QUOTED = re.compile(r"(?: {0,3}>(?!>>(?: |$)) ?)+")
_PROMPT = re.compile(r"\s*(?:>>>|In \[[\d ]*\]:|Out ?\[\d+\]:|\(i?[Pp]db\))(?: |$)")
_CONTINUED_PROMPT = re.compile(r"\s*\.\.\.+:?(?: |$)")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+\.)\s+)?(?:`{3,}|~{3,})\s*[\w+#{}.=\" -]{0,40}")
#: Markup that opens or closes a code block on the same line as the code.
_OPENING = re.compile(r"`{3,}(?:(?:python|py)\s+)?|(?:<(?:pre|code)\b[^>]*>)+")
_CLOSING = re.compile(r"(?:(?<!`)`{3,}+|(?:</(?:pre|code)>)+)\s*$")
#: The prefix that a diff or an editor puts on every line.
_GUTTERS = (re.compile(r"\+"), re.compile(r" *\d+(?: ?[|:] ?|\t| |$)"))
_FRAME = re.compile(r'\s*File ".*", line \d+')
_CONTINUATION = re.compile(r"\s*(?:[)\]}#]|(?:else|elif|except|finally)\b)")
_UNFINISHED = re.compile("never closed|unterminated triple|unexpected EOF")
_LIKE_CODE = re.compile(r"^[^#]*(?:\w\(|^\s*[\w.,\[\]]+ = )")
_MAX_CONTINUATIONS = 200
#: In an exported repro.py, this starts the block that runs the rest of the file in a child process.
GUARD_CONDITION = 'if __name__ == "__main__" and not sys.argv[1:]:'


class Paste:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        if max(text.count("\n"), text.count("\r")) > limits.LINES:
            raise InputError(f"{name} has more than {limits.LINES:,} lines")
        if "-&gt;" in text or "&quot;" in text:
            text = html.unescape(text)
        text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))
        lines = _unquoted(re.split(r"\r\n|\r|\n", text))
        self.lines = list(_without_prompts(map(_plain, lines)))
        #: The line ranges between code fences. Each holds either code or prose.
        self.regions = list(self._split_at_fences())
        for region in self.regions:
            self._strip_gutter(region)
        self._drop_guards()

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def region_of(self, line: int) -> range:
        return next(region for region in self.regions if line in region)

    @cached_property
    def python(self) -> list[str]:
        """The lines, with Python statements dedented and everything else blank."""
        kept = [""] * len(self.lines)
        for region in self.regions:
            for start, lines in _statements(self.lines[region.start : region.stop]):
                first = region.start + start
                kept[first : first + len(lines)] = lines
        fenced = [region for region in self.regions if any(kept[region.start : region.stop])]
        if fenced[1:]:
            tree = parse("\n".join(kept), self.name)
            for region in _output_regions(tree, fenced):
                kept[region.start : region.stop] = [""] * len(region)
        return kept

    @cached_property
    def tree(self) -> ast.Module:
        return parse("\n".join(self.python), self.name)

    def broken_lines(self, within: range) -> list[int]:
        """Return the numbers, from 1, of invalid lines that look like code and adjoin Python."""
        found = []
        for region in self.regions:
            if not (code := [n for n in region if n in within and self.python[n].strip()]):
                continue
            for n in range(code[0], region.stop):
                if n > code[-1] and (not self.lines[n].strip() or "Traceback" in self.lines[n]):
                    break
                if not self.python[n] and _LIKE_CODE.search(self.lines[n]):
                    found.append(n + 1)
        return found

    def _split_at_fences(self) -> Iterator[range]:
        bounds = [0]
        for number, line in enumerate(self.lines):
            if _FENCE.fullmatch(line):
                self.lines[number] = ""
                bounds.append(number)
                continue
            if opening := _OPENING.match(line):
                line = line[opening.end() :]
                bounds.append(number)
            if line.rstrip().endswith(("`", ">")) and (closing := _CLOSING.search(line)):
                line = line[: closing.start()]
                bounds.append(number + 1)
            self.lines[number] = line
        return (range(*pair) for pair in pairwise([*bounds, len(self.lines)]))

    def _strip_gutter(self, region: range) -> None:
        filled = [number for number in region if self.lines[number].strip()]
        for gutter in _GUTTERS:
            if len(filled) > 2 and all(gutter.match(self.lines[number]) for number in filled):
                for number in filled:
                    self.lines[number] = gutter.sub("", self.lines[number], count=1)

    def _drop_guards(self) -> None:
        """Read an exported repro.py as its child process does. The kit cannot watch a child."""
        for start in [at for at, line in enumerate(self.lines) if line == GUARD_CONDITION]:
            body = list(takewhile(indent_of, islice(self.lines, start + 1, None)))
            if any('__file__, "--direct"]' in line for line in body):
                self.lines[start : start + 1 + len(body)] = [""] * (1 + len(body))


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def dedented(lines: Sequence[str], width: int) -> list[str]:
    return [line[min(width, indent_of(line)) :] for line in lines]


def _unquoted(lines: Sequence[str]) -> Iterator[str]:
    """Drop Markdown's quotation marks. A lone ">" outside a quotation closes ONNX's header."""
    marks = [None, *map(_QUOTED.match, lines), None]
    for line, before, mark, after in zip(lines, marks, marks[1:], marks[2:], strict=False):
        is_lone = line.strip() == ">" and not (before or after)
        yield line[mark.end() :] if mark and not is_lone else line


def _plain(line: str) -> str:
    for straight, typeset in _TYPESET_QUOTES:
        if straight not in line and not line.isascii():
            line = typeset.sub(straight, line)
    return line


def _without_prompts(lines: Iterator[str]) -> Iterator[str]:
    prompt = None
    for line in lines:
        prompt = _PROMPT.match(line) or (prompt and _CONTINUED_PROMPT.match(line))
        line = line[prompt.end() :] if prompt else line
        code = line.lstrip(" \t")
        yield line[: len(line) - len(code)].expandtabs(4) + code


def _statements(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the start and lines of each Python statement, skipping prose that happens to parse."""
    start = 0
    while start < len(lines):
        is_quoted_by_traceback = start and _FRAME.match(lines[start - 1])
        may_begin = lines[start].strip() and not _CONTINUATION.match(lines[start])
        found = [] if is_quoted_by_traceback or not may_begin else _statement_at(lines, start)
        if found:
            yield start, found
        start += len(found) or 1


def _statement_at(lines: list[str], start: int) -> list[str]:
    width = indent_of(lines[start])

    def is_boundary(line: str) -> bool:
        return bool(line.strip()) and indent_of(line) <= width and not _CONTINUATION.match(line)

    ends = (n for n in range(start + 1, len(lines) + 1) if n == len(lines) or is_boundary(lines[n]))
    for end in islice(ends, _MAX_CONTINUATIONS):
        code = dedented(lines[start:end], width)
        try:
            body = parse("\n".join(code)).body
        except InputError as error:
            is_decorator = lines[start].lstrip().startswith("@") and end - start < 9
            if is_decorator or _UNFINISHED.search(str(error)):
                continue
            # The indented lines below may be prose, or the first line's output.
            return _statement_at([lines[start]], 0) if end - start > 1 else []
        return code[: body[-1].end_lineno] if any(map(_is_code, body)) else []
    return []


def _output_regions(tree: ast.Module, regions: list[range]) -> Iterator[range]:
    """Yield the regions of output that happen to parse, such as `array([1])` or `OS = Ubuntu`."""
    imported = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    variables = bound_names(tree) - imported
    known = variables | imported | set(dir(builtins))

    def is_output(statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign(_, ast.Name(name)):
                return name not in known
            case ast.Expr(ast.Call(ast.Name(name), [_, *_]) as call):
                used = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
                return name not in known and not used & variables
        return False

    for region in regions:
        if all(is_output(statement) for statement in tree.body if statement.lineno - 1 in region):
            yield region


def _is_code(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
        case ast.Expr(value):  # A notebook cell may end with `run(x).numpy()[0]`.
            calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
            return any(call is value or not isinstance(call.func, ast.Name) for call in calls)
        case ast.AnnAssign(value=value):
            return bool(value)
    return True
