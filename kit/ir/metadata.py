"""The `#[metadata]` section, where Relay's text keeps constants that have no literal.

It is TVM's JSON form of an object graph: a map from type names to arrays of objects, with
tensors in TVM's binary format, as base64.
"""

import base64
import json
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from kit.ir.nodes import AttrValue, Constant
from kit.ir.span import ProgramError, Source, Span
from kit.ir.types import DTYPES, TensorType

T = TypeVar("T")
MARKER = "#[metadata]"
CONSTANT = "relay.Constant"

_MARKER_LINE = re.compile(rf"^[ \t]*{re.escape(MARKER)}", re.MULTILINE)
_MAGIC = 0xDD5E40F096B4A13F
# Magic, reserved, device type, device number, rank, dtype code, bits, lanes.
_HEADER = struct.Struct("<QQiiiBBH")
_DTYPE_KINDS = ("int", "uint", "float", "handle", "bfloat")
_BOOL = 6
_CPU = 1
#: Attributes are printed back as Relay text, which has no escapes, so their form is restricted.
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_STRING = re.compile(r'[^"\\\n]*')


def split_metadata(text: str) -> tuple[str, str]:
    """Return a file's code, and its metadata section, which may be empty."""
    marker = _MARKER_LINE.search(text)
    return (text[: marker.start()], text[marker.start() :]) if marker else (text, "")


class Metadata:
    """One file's metadata section. An entry is decoded only when the program refers to it."""

    def __init__(self, span: Span) -> None:
        try:
            self._document = json.loads(span.source.text[span.end :])
        except json.JSONDecodeError as error:
            at = span.end + error.pos
            place = Span(span.source, at, at + 1)
            raise ProgramError(f"the metadata is not valid JSON: {error.msg}", place) from None
        except (ValueError, RecursionError) as error:
            raise ProgramError(f"the metadata cannot be read: {error}", span) from None

    @classmethod
    def find(cls, source: Source) -> Self | None:
        marker = _MARKER_LINE.search(source.text)
        return cls(Span(source, *marker.span())) if marker else None

    def entry(self, kind: str, index: int, span: Span, decode: Callable[[Self, Any, Span], T]) -> T:
        """Find `meta[kind][index]`, and decode it with the method `value` or `attributes`."""
        try:
            nodes = self._document["nodes"]
            root = nodes[self._document["root"]]
            entries = nodes[root["data"][root["keys"].index(kind)]]["data"]
            return decode(self, nodes[entries[index]], span)
        except ProgramError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error):
            reason = f"meta[{kind}][{index}] is missing from the metadata or is corrupted"
            raise ProgramError(reason, span) from None

    def attributes(self, node: dict[str, Any], span: Span) -> dict[str, AttrValue]:
        """Decode a call's attributes. TVM prints those of `cumsum` and the scatters as metadata."""
        nodes = self._document["nodes"]
        # A dtype is stored inline. Any other field is a node index, and node 0 is null.
        return {
            _printable(name, _WORD): (
                self.value(nodes[int(field)], span) if field.isdigit() else _printable(field)
            )
            for name, field in node["attrs"].items()
            if field not in ("", "0")
        }

    def value(self, node: dict[str, Any], span: Span) -> AttrValue:
        match node["type_key"]:
            case "relay.Constant":
                index = int(node["attrs"]["data"])
                return unpack_tensor(self._document["b64ndarrays"][index], span)
            case "IntImm":
                value = int(node["attrs"]["value"])
                return bool(value) if node["attrs"]["dtype"] == "bool" else value
            case "runtime.String":
                return _printable(node.get("repr_str", ""))
            case "runtime.BoxInt":
                return int(node["repr_str"])
            case "runtime.BoxFloat":
                return float(node["repr_str"])
            case "runtime.BoxBool":
                return node["repr_str"] in ("true", "1")
        raise ProgramError(f"metadata of type {node['type_key']} is not supported", span)


def _printable(text: str, form: re.Pattern[str] = _STRING) -> str:
    if not form.fullmatch(text):
        raise ValueError("this string cannot be written in Relay text")
    return text


def write_metadata(constants: Sequence[Constant]) -> str:
    """Return a metadata section that holds `constants`, in a form that TVM can load."""
    no_device = {"device_type_int": "-1", "virtual_device_id": "-1", "target": "0"}
    numbers = range(len(constants))
    nodes: list[dict[str, Any]] = [
        {"type_key": ""},
        {"type_key": "Map", "keys": [CONSTANT], "data": [4]},
        {"type_key": "VirtualDevice", "attrs": {**no_device, "memory_scope": "3"}},
        {"type_key": "runtime.String"},
    ]
    nodes.append({"type_key": "Array", "data": [len(nodes) + 1 + number for number in numbers]})
    shared = {"_checked_type_": "0", "span": "0", "virtual_device_": "2"}
    nodes += ({"type_key": CONSTANT, "attrs": {"data": str(index), **shared}} for index in numbers)
    document = {
        "root": 1,
        "nodes": nodes,
        "b64ndarrays": [_pack(constant) for constant in constants],
        "attrs": {"tvm_version": "0.19.0"},
    }
    return f"{MARKER}\n{json.dumps(document)}\n"


def _pack(constant: Constant) -> str:
    shape, dtype = constant.type.shape, constant.type.dtype
    kind = dtype.rstrip("0123456789")
    kind, bits = ("uint", 1) if dtype == "bool" else (kind, int(dtype.removeprefix(kind)))
    header = _HEADER.pack(_MAGIC, 0, _CPU, 0, len(shape), _DTYPE_KINDS.index(kind), bits, 1)
    sizes = struct.pack(f"<{len(shape) + 1}q", *shape, len(constant.data))
    return base64.b64encode(header + sizes + constant.data).decode()


def unpack_tensor(encoded: str, span: Span | None = None) -> Constant:
    """Decode a tensor from TVM's binary format, which is the same in every release."""
    raw = base64.b64decode(encoded)
    magic, _, _, _, rank, code, bits, lanes = _HEADER.unpack_from(raw)
    *shape, _ = struct.unpack_from(f"<{rank + 1}q", raw, _HEADER.size)
    dtype = "bool" if bits == 1 or code == _BOOL else f"{_DTYPE_KINDS[code]}{bits}"
    if dtype not in DTYPES or lanes != 1:
        raise ProgramError(f"constants of dtype {dtype} are not supported", span)
    type_ = TensorType(tuple(shape), dtype)
    data = raw[_HEADER.size + 8 * (rank + 1) :]
    if magic != _MAGIC or min(shape, default=0) < 0 or len(data) != type_.size * max(bits // 8, 1):
        raise ValueError("not a tensor")
    return Constant(type_, data, span=span)
