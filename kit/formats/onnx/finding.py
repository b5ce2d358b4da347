"""Finding ONNX models in files and in text, as ONNX's own syntax or as protobuf text."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from kit import files, limits
from kit.errors import InputError
from kit.formats.common.found import FoundProgram, Request
from kit.formats.common.paste import Paste
from kit.formats.onnx.graph import messages_in
from kit.formats.onnx.model import OnnxModel
from kit.semantics.input_files import parse_json

#: A serialised model starts with its IR version, which is a small number.
_BINARY = re.compile(rb"\x08[\x01-\x1f]")
_SYNTAX = re.compile(r"<\s*ir_version\s*:")
_BRACKETS = re.compile(r'"[^"\n]*"|=>|[{}<>()]')
#: Comments straight after a model, each of which holds an input set as JSON.
_INPUTS = re.compile(r"(?:\s*# inputs: \{.*)+")
_PROTOBUF_TEXT = re.compile(r"^[ \t]*ir_version: \d+$", re.MULTILINE)
_PROTOBUF_LINE = re.compile(r"\s|$|\}|\w+(?:: \S| \{)")


def is_onnx(content: bytes, name: str) -> bool:
    return name.lower().endswith(".onnx") or bool(_BINARY.match(content))


def model_from_bytes(content: bytes, name: str, folder: Path | None) -> OnnxModel:
    """Load a model. External weights are read only from inside `folder`."""
    files.check_size(len(content), name)
    onnx = _onnx(name)
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_from_string(content)
    except DecodeError:
        raise InputError(f"{name} is not an ONNX model, or is truncated") from None
    if folder:
        try:
            files.check_size(len(content) + _external_bytes(proto, folder), "the whole model")
            onnx.load_external_data_for_model(proto, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(f"{name}: its weights cannot be read: {error}") from None
    return OnnxModel.of(proto, name)


def _external_bytes(proto: Any, folder: Path) -> int:
    total = 0
    for part in messages_in(proto):
        place = {entry.key: entry.value for entry in getattr(part, "external_data", ())}
        if "location" in place:
            rest = (folder / place["location"]).stat().st_size - int(place.get("offset", 0))
            total += max(int(place.get("length", 0)), 0) or max(rest, 0)
    return total


def models_in(paste: Paste) -> Iterator[FoundProgram]:
    for region in paste.regions:
        text = "\n".join(paste.lines[region.start : region.stop])
        found: Iterable[tuple[int, str]]
        found = ((head.start(), _in_syntax(text, head.start())) for head in _SYNTAX.finditer(text))
        if not _SYNTAX.search(text) and (start := _PROTOBUF_TEXT.search(text)):
            lines = takewhile(_PROTOBUF_LINE.match, text[start.start() :].split("\n"))
            found = [(start.start(), "\n".join(lines))]
        for position, model in found:
            line = region.start + text.count("\n", 0, position)
            inputs = _INPUTS.match(text, position + len(model.rstrip()))
            make = partial(_from_text, model, inputs[0] if inputs else "", paste.name, line)
            yield FoundProgram("model", line, model, make)


def _in_syntax(text: str, start: int) -> str:
    """Return the text from `start` to the brace that closes the graph's body."""
    depth = 0
    for token in _BRACKETS.finditer(text, start):
        depth += _depth_change(token[0])
        if not depth and token[0] == "}":
            return text[start : token.end()]
    return text[start:]


def _depth_change(token: str) -> int:
    return (token in "{<(") - (token in "}>)")


def _from_text(text: str, comments: str, name: str, line: int, request: Request) -> OnnxModel:
    onnx = _onnx(name)
    from google.protobuf.text_format import ParseError

    # ONNX's parser is native code, so a stack overflow in it would kill this process.
    if max(accumulate(map(_depth_change, _BRACKETS.findall(text))), default=0) > limits.NESTING:
        raise InputError(f"{name}:{line + 1}: the model is nested more than {limits.NESTING} deep")
    try:
        if text.startswith("<"):
            proto = onnx.parser.parse_model(text)
        else:
            proto = onnx.load_from_string(text, "textproto")
    except (ParseError, onnx.parser.ParseError, ValueError, RuntimeError) as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise InputError(f"{name}:{line + 1}: the ONNX model cannot be read: {reason}") from None
    model = OnnxModel.of(proto, name)
    try:
        sets = [parse_json(comment) for comment in comments.split("# inputs: ")[1:]]
        return model.with_inputs(model.inputs(sets)) if sets else model
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}: a line of inputs is invalid ({error}); fix or delete it"
        ) from None


def _onnx(name: str) -> Any:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(f"{name} is an ONNX model, which needs: pip install 'relay-lab[onnx]'")
    import onnx

    return onnx
