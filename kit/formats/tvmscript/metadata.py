"""Reads the metadata table that TVM prints above a module, which holds its array constants.

The kit parses every release's JSON itself, so that TVM never loads untrusted objects.
"""

import ast
import json
import struct
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.common.literals import Literals
from kit.formats.common.paste import Paste
from kit.formats.common.python import callee
from kit.ir.metadata import unpack_tensor
from kit.ops.tensor import Array


def constants_of(paste: Paste, literals: Literals, line: int) -> list[Array]:
    """Return the constants of the last table before `line`, or else of the first one after it."""
    # The scripts that the kit exports have a list in place of a table.
    tables = [*literals.bindings.get("metadata", ()), *literals.bindings.get("CONSTANTS", ())]
    written = sorted(filter(None, tables), key=lambda node: node.lineno)
    if not written:
        was_begun = any(line.lstrip().startswith("metadata = ") for line in paste.lines)
        raise InputError(
            f"{paste.name}:{line}: the module takes constants from metadata[...], but the metadata"
            f" table is {'cut short' if was_begun else 'missing'}. Paste the whole output of"
            " mod.script(show_meta=True), or write each constant as R.const(values, dtype)."
        )
    table = [written[0], *(node for node in written if node.lineno < line)][-1]
    try:
        return _read(table, literals)
    except (LookupError, TypeError, ValueError, RecursionError, struct.error) as error:
        reason = error if isinstance(error, InputError | json.JSONDecodeError) else "it is corrupt"
        message = f"{paste.name}:{table.lineno}: the metadata table cannot be read: {reason}"
        raise InputError(message) from None


def _read(table: ast.expr, literals: Literals) -> list[Array]:
    if isinstance(table, ast.Call) and callee(table).endswith("load_json"):
        if not isinstance(text := literals.get(table.args[0]), str):
            raise InputError("the argument of load_json is not a string literal")
        document = json.loads(text)
        read = _tensors_since_ffi if "root_index" in document else _tensors_before_ffi
        return [unpack_tensor(blob).array for blob in read(document)]
    value = literals.get(table)
    arrays = next(iter(value.values()), None) if isinstance(value, dict) else value
    if not (isinstance(arrays, list) and all(isinstance(array, np.ndarray) for array in arrays)):
        raise InputError("its tensors are not literals")
    return arrays


def is_constants_key(key: object) -> bool:
    return str(key).endswith(("Constant", "GenericConst"))


def _tensors_before_ffi(document: Any) -> list[str]:
    nodes = document["nodes"]
    root = nodes[document["root"]]
    lists = dict(zip(root["keys"], root["data"], strict=True))
    entries = [at for key in filter(is_constants_key, lists) for at in nodes[lists[key]]["data"]]
    return [document["b64ndarrays"][int(nodes[at]["attrs"]["data"])] for at in entries]


def _tensors_since_ffi(document: Any) -> list[str]:
    data = [dict(node).get("data") for node in document["nodes"]]
    pairs = data[document["root_index"]]
    lists = {data[key]: data[value] for key, value in zip(pairs[::2], pairs[1::2], strict=True)}
    entries = [data[at] for key in filter(is_constants_key, lists) for at in lists[key]]
    return [data[entry["value" if "value" in entry else "data"]] for entry in entries]
