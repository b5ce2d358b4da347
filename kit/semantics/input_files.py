"""Reading JSON and .npz files of tensors. Nothing is ever unpickled."""

import io
import json
import re
import zipfile
import zlib
from typing import Any

import numpy as np

from kit import files, limits
from kit.errors import InputError

_PICKLE = b"\x80"
_FENCE = re.compile(r"^[ \t]*```\w*", re.MULTILINE)
#: Nesting, encryption and unknown compression raise RuntimeError; a false header, MemoryError.
_ERRORS = (ValueError, EOFError, OSError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_sets(content: bytes, name: str) -> Any:
    """Decode a file's contents. The caller must validate the result."""
    if content.startswith((_PICKLE, np.lib.format.MAGIC_PREFIX)):
        advice = "save the arrays by name, with numpy.savez"
        raise InputError(f"{name} is a pickle or a .npy file, which is not supported; {advice}")
    try:
        if name.lower().endswith(".npz"):
            archive = np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)
            assert archive.zip
            size = sum(member.file_size for member in archive.zip.infolist())
            files.check_size(size, "the unpacked archive")
            return dict(archive)
        return parse_json(_FENCE.sub("", content.decode(json.detect_encoding(content))))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except _ERRORS as error:
        reason = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise InputError(f"{name} is not a JSON or .npz file of tensors: {reason}") from None


def parse_json(text: str) -> Any:
    if len(text) > limits.JSON_BYTES:
        limit = limits.in_bytes(limits.JSON_BYTES)
        raise InputError(f"the JSON is larger than {limit}; save large inputs with numpy.savez")
    return json.loads(text, object_pairs_hook=unique_dict)


def unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{key!r} is given twice")
        found[key] = value
    return found
