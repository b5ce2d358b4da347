"""ONNX models: as files, and as the two kinds of text that people paste."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any

from kit import files, limits
from kit.errors import InputError
from kit.formats.common.found import FoundProgram, Request
from kit.formats.common.paste import Paste
from kit.formats.onnx.graph import messages_in
from kit.formats.onnx.model import OnnxModel

#: A model's first field is the version of its format, a small number.
_BINARY = re.compile(rb"\x08[\x01-\x1f]")
_SYNTAX = re.compile(r"<\s*ir_version\s*:")
_BRACKETS = re.compile(r'"[^"\n]*"|=>|[{}<>()]')
_PROTOBUF_TEXT = re.compile(r"^[ \t]*ir_version: \d+$", re.MULTILINE)
_OF_PROTOBUF = re.compile(r"\s|$|\}|\w+(?:: \S| \{)")


def is_onnx(content: bytes, name: str) -> bool:
    return name.lower().endswith(".onnx") or bool(_BINARY.match(content))


def model_from_bytes(content: bytes, name: str, folder: Path | None) -> OnnxModel:
    """Weights in other files are read only from `folder`, to which ONNX confines them."""
    files.check_size(len(content), name)
    onnx = _onnx(name)
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_from_string(content)
    except DecodeError:
        raise InputError(f"{name} is not an ONNX model, or is cut short") from None
    if folder:
        try:
            files.check_size(len(content) + _external_bytes(proto, folder), "with them, it")
            onnx.load_external_data_for_model(proto, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(f"{name}: its weights cannot be read: {error}") from None
    return OnnxModel.of(proto, name)


def _external_bytes(proto: Any, folder: Path) -> int:
    total = 0
    for each in messages_in(proto):
        place = {entry.key: entry.value for entry in getattr(each, "external_data", ())}
        if "location" in place:
            rest = (folder / place["location"]).stat().st_size - int(place.get("offset", 0))
            total += max(int(place.get("length", 0)), 0) or max(rest, 0)
    return total


def written_models(paste: Paste) -> Iterator[FoundProgram]:
    for region in paste.regions:
        text = "\n".join(paste.lines[region.start : region.stop])
        found: Iterable[tuple[int, str]]
        found = ((each.start(), _in_syntax(text, each.start())) for each in _SYNTAX.finditer(text))
        if not _SYNTAX.search(text) and (start := _PROTOBUF_TEXT.search(text)):
            found = [(start.start(), _in_protobuf_text(text[start.start() :]))]
        for position, model in found:
            line = region.start + text.count("\n", 0, position)
            yield FoundProgram("model", line, model, partial(_from_text, model, paste.name, line))


def _in_syntax(text: str, start: int) -> str:
    """Up to the brace that closes the graph's body."""
    depth = 0
    for token in _BRACKETS.finditer(text, start):
        depth += _step(token[0])
        if not depth and token[0] == "}":
            return text[start : token.end()]
    return text[start:]


def _step(token: str) -> int:
    return (token in "{<(") - (token in "}>)")


def _in_protobuf_text(text: str) -> str:
    lines = text.split("\n")
    end = next((n for n, line in enumerate(lines) if not _OF_PROTOBUF.match(line)), len(lines))
    return "\n".join(lines[:end])


def _from_text(text: str, name: str, line: int, request: Request) -> OnnxModel:
    onnx = _onnx(name)
    from google.protobuf.text_format import ParseError

    # ONNX's own parser is native, and would take this process down with its stack.
    if max(accumulate(map(_step, _BRACKETS.findall(text))), default=0) > limits.NESTING:
        raise InputError(f"{name}:{line + 1}: the model is nested more than {limits.NESTING} deep")
    form = "onnxtxt" if text.startswith("<") else "textproto"
    try:
        proto = (
            onnx.parser.parse_model(text)
            if form == "onnxtxt"
            else onnx.load_from_string(text, form)
        )
    except (ParseError, onnx.parser.ParseError, ValueError, RuntimeError) as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise InputError(f"{name}:{line + 1}: the ONNX model cannot be read: {reason}") from None
    return OnnxModel.of(proto, name)


def _onnx(name: str) -> Any:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(f"{name} is an ONNX model, which needs: pip install 'relay-lab[onnx]'")
    import onnx

    return onnx
