"""Finding Relay text, alone or among prose and Python."""

import json
import re
from collections.abc import Iterator
from functools import partial

from kit.formats.common.found import FoundProgram, Request
from kit.formats.common.paste import Paste
from kit.formats.relay.library import RelayLibrary
from kit.formats.relay.untyped import relay_subject
from kit.formats.subject import Subject
from kit.ir.metadata import MARKER
from kit.ir.syntax import COMMENT

_OPENERS = (
    r"#\[version|def\s+@|type\s+\w+\s*(?:\[[^]\n]*\]\s*)?\{|fn\s*[(\[]\s*[%)A-Z]|free_var\s+%"
)
#: A program starts at the beginning of a line or of a Python string.
_START = re.compile(rf"""(?:^|\"\"\"|'''|\(["'])[ \t]*(?P<code>{_OPENERS})""", re.MULTILINE)
_GAP = re.compile(rf"(?:\s|{COMMENT.pattern})*+")
_TOKEN = re.compile(rf"""{COMMENT.pattern}|\"\"\"|'''|"[^"\n]*"|[][(){{}};\n]""")
_VERSION = re.compile(r"#\[version[^]\n]*\]")
_DEFINITION = re.compile(r"def\s+@(\w+)|type\s+\w+\s*[\[{]")
_LEADING_COMMENTS = re.compile(r"(?:^[ \t]*(?://[^\n]*)?\n)*+", re.MULTILINE)
_LIKE_RELAY = re.compile(r"^[ \t]*(?:[%}]|\w* ?@\w+\s*[(\[]|let\s+%)", re.MULTILINE)


def relay_programs(paste: Paste) -> Iterator[FoundProgram]:
    for region in paste.regions:
        text = "\n".join(paste.lines[region.start : region.stop])
        position = 0
        while opening := _START.search(text, position):
            start, end = _with_comments(text, position, opening), _end(text, opening.start("code"))
            following = _START.search(text, end)
            # If Relay text follows, the program may have a typo, which the parser should report.
            if _LIKE_RELAY.search(text, end, following.start() if following else len(text)):
                end = len(text)
            line = region.start + text.count("\n", 0, start)
            column = start - text.rfind("\n", 0, start) - 1
            yield found_relay("\n" * line + " " * column + text[start:end], paste.name)
            position = end


def found_relay(text: str, name: str) -> FoundProgram:
    code = COMMENT.sub("", text.partition(MARKER)[0])
    entries = list(dict.fromkeys(re.findall(r"\bdef\s+@(\w+)", code)))
    line = text.count("\n", 0, _after_gap(text, 0))
    is_library = "main" not in entries and (entries or re.search(r"\btype\s+\w", code))
    as_library = partial(RelayLibrary.parse, text, name) if is_library else None
    make = partial(_program, text, name)
    return FoundProgram("relay", line, text, make, entries, as_library=as_library)


def _program(text: str, name: str, request: Request) -> Subject:
    if (entry := request.choose) not in (None, "main"):
        swapped = {f"@{entry}": "@main", "@main": f"@{entry}"}
        text = re.sub(r"@\w+", lambda found: swapped.get(found[0], found[0]), text)
    return relay_subject(text, name)


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _with_comments(text: str, earliest: int, opening: re.Match[str]) -> int:
    """Return where the program starts, including the comments above, which may hold inputs."""
    for comments in _LEADING_COMMENTS.finditer(text, earliest, opening.start()):
        if comments.end() == opening.start() and not opening[0].lstrip().startswith(tuple("\"'(")):
            return comments.start()
    return opening.start("code")


def _end(text: str, position: int) -> int:
    if version := _VERSION.match(text, position):
        position = _after_gap(text, version.end())
    if not _DEFINITION.match(text, position):
        position = _after_gap(text, _item_end(text, position, "\n"))
    has_main = False
    while (item := _DEFINITION.match(text, position)) and not (has_main and item[1] == "main"):
        has_main |= item[1] == "main"
        position = _after_gap(text, _item_end(text, position, "}"))
    if not text.startswith(MARKER, position):
        return position
    try:
        return json.JSONDecoder().raw_decode(text, _after_gap(text, position + len(MARKER)))[1]
    except (ValueError, RecursionError):
        return len(text)


def _item_end(text: str, position: int, last: str) -> int:
    """Return the end of a definition (its brace) or a bare body (a line with no semicolon)."""
    depth, previous_end = 0, None
    for token in _TOKEN.finditer(text, position):
        if token[0] in ('"""', "'''"):
            return token.start()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == ";":
            previous_end = _after_gap(text, token.end())
        if not depth and token[0] == last and token.start() > (previous_end or 0):
            return token.end()
    return len(text)
