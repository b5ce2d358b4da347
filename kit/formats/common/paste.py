"""Text as it arrives, without what editors, terminals and Markdown have added to it.

Every line keeps its number, so that messages point into what the user sees.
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

_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\ufeff\u200b-\u200f\u2060\xad\x1a\ud800-\udfff]")
_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u3000]")
_TYPESET_QUOTES = (('"', re.compile("[\u201c\u201d]")), ("'", re.compile("[\u2018\u2019]")))
_QUOTED = re.compile(r"(?: {0,3}>(?!>>(?: |$)) ?)+")
_PROMPT = re.compile(r"\s*(?:>>>|In \[[\d ]*\]:|Out ?\[\d+\]:|\(i?[Pp]db\))(?: |$)")
_CONTINUED_PROMPT = re.compile(r"\s*\.\.\.+:?(?: |$)")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+\.)\s+)?(?:`{3,}|~{3,})\s*[\w+#{}.=\" -]{0,40}")
#: Marks of code that share a line with it.
_OPENING = re.compile(r"`{3,}(?:(?:python|py)\s+)?|(?:<(?:pre|code)\b[^>]*>)+")
_CLOSING = re.compile(r"(?:(?<!`)`{3,}+|(?:</(?:pre|code)>)+)\s*$")
#: What a diff or an editor puts before every line.
_GUTTERS = (re.compile(r"\+"), re.compile(r" *\d+(?: ?[|:] ?|\t| |$)"))
_FRAME = re.compile(r'\s*File ".*", line \d+')
_GOES_ON = re.compile(r"\s*(?:[)\]}#]|(?:else|elif|except|finally)\b)")
_UNFINISHED = re.compile("never closed|unterminated triple|unexpected EOF")
_LIKE_CODE = re.compile(r"^[^#]*(?:\w\(|^\s*[\w.,\[\]]+ = )")
_MOST_CONTINUATIONS = 200


class Paste:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        if max(text.count("\n"), text.count("\r")) > limits.LINES:
            raise InputError(f"{name} has more than {limits.LINES:,} lines")
        if "-&gt;" in text or "&quot;" in text:
            text = html.unescape(text)
        text = _ODD_SPACE.sub(" ", _UNSEEN.sub("", text))
        self.lines = list(_without_prompts(map(_plain, re.split(r"\r\n|\r|\n", text))))
        #: The stretches between fences, whether of code or of prose.
        self.regions = list(self._unfenced())
        for region in self.regions:
            self._strip_gutter(region)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def region_of(self, line: int) -> range:
        return next(region for region in self.regions if line in region)

    @cached_property
    def python(self) -> list[str]:
        """The lines of Python's statements, brought to the margin. All others are blank."""
        kept = [""] * len(self.lines)
        for region in self.regions:
            for start, lines in _statements(self.lines[region.start : region.stop]):
                first = region.start + start
                kept[first : first + len(lines)] = lines
        fenced = [region for region in self.regions if any(kept[region.start : region.stop])]
        if fenced[1:]:
            tree = parse("\n".join(kept), self.name)
            for region in _printed(tree, fenced):
                kept[region.start : region.stop] = [""] * len(region)
        return kept

    @cached_property
    def tree(self) -> ast.Module:
        return parse("\n".join(self.python), self.name)

    def broken_lines(self, within: range) -> list[int]:
        """From 1, the lines that stand with Python's statements and look like one, but are not."""
        found = []
        for region in self.regions:
            code = [n for n in region if n in within and self.python[n].strip()]
            below = range(code[-1] + 1, region.stop) if code else ()
            is_more = lambda n: self.lines[n].strip() and "Traceback" not in self.lines[n]  # noqa: E731
            among = [*range(code[0], code[-1]), *takewhile(is_more, below)] if code else ()
            found += [
                n + 1 for n in among if not self.python[n] and _LIKE_CODE.search(self.lines[n])
            ]
        return found

    def _unfenced(self) -> Iterator[range]:
        cuts = [0]
        for number, line in enumerate(self.lines):
            if _FENCE.fullmatch(line):
                self.lines[number] = ""
                cuts.append(number)
                continue
            if opening := _OPENING.match(line):
                line = line[opening.end() :]
                cuts.append(number)
            if line.rstrip().endswith(("`", ">")) and (closing := _CLOSING.search(line)):
                line = line[: closing.start()]
                cuts.append(number + 1)
            self.lines[number] = line
        return (range(*pair) for pair in pairwise([*cuts, len(self.lines)]))

    def _strip_gutter(self, region: range) -> None:
        filled = [number for number in region if self.lines[number].strip()]
        for gutter in _GUTTERS:
            if len(filled) > 2 and all(gutter.match(self.lines[number]) for number in filled):
                for number in filled:
                    self.lines[number] = gutter.sub("", self.lines[number], count=1)


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def dedented(lines: Sequence[str], width: int) -> list[str]:
    return [line[min(width, indent_of(line)) :] for line in lines]


def _plain(line: str) -> str:
    if quoted := _QUOTED.match(line):
        line = line[quoted.end() :]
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
    """Each stretch that is a statement of Python, and not just prose that happens to parse."""
    start = 0
    while start < len(lines):
        is_quoted_by_traceback = start and _FRAME.match(lines[start - 1])
        may_begin = lines[start].strip() and not _GOES_ON.match(lines[start])
        found = [] if is_quoted_by_traceback or not may_begin else _statement_at(lines, start)
        if found:
            yield start, found
        start += len(found) or 1


def _statement_at(lines: list[str], start: int) -> list[str]:
    width = indent_of(lines[start])
    ends = (
        end
        for end in range(start + 1, len(lines) + 1)
        if end == len(lines)
        or (
            lines[end].strip() and indent_of(lines[end]) <= width and not _GOES_ON.match(lines[end])
        )
    )
    for end in islice(ends, _MOST_CONTINUATIONS):
        candidate = dedented(lines[start:end], width)
        try:
            body = parse("\n".join(candidate)).body
        except InputError as error:
            is_decorator = lines[start].lstrip().startswith("@") and end - start < 9
            if is_decorator or _UNFINISHED.search(str(error)):
                continue
            # What is indented below a line may be prose, or what the line printed.
            return _statement_at([lines[start]], 0) if end - start > 1 else []
        return candidate[: body[-1].end_lineno] if any(map(_is_code, body)) else []
    return []


def _printed(tree: ast.Module, regions: list[range]) -> Iterator[range]:
    """Those that only happen to parse, as `array([1, 2])` and `OS = Ubuntu` do."""
    imported = {x.asname or x.name for x in ast.walk(tree) if isinstance(x, ast.alias)}
    variables = bound_names(tree) - imported
    known = variables | imported | set(dir(builtins))

    def is_output(statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign(_, ast.Name(name)):
                return name not in known
            case ast.Expr(ast.Call(ast.Name(name), [_, *_]) as call):
                used = {each.id for each in ast.walk(call) if isinstance(each, ast.Name)}
                return name not in known and not used & variables
        return False

    for region in regions:
        if all(is_output(each) for each in tree.body if each.lineno - 1 in region):
            yield region


def _is_code(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
        case ast.Expr(value):  # A notebook's cell may end as `run(x).numpy()[0]` does.
            calls = (each for each in ast.walk(value) if isinstance(each, ast.Call))
            return any(each is value or not isinstance(each.func, ast.Name) for each in calls)
        case ast.AnnAssign(value=value):
            return bool(value)
    return True
