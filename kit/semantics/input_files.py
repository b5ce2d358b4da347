"""What a JSON or .npz file of inputs holds. Nothing is ever unpickled."""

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
#: RuntimeError is for nesting, passwords and odd compression, and MemoryError for a false header.
_DAMAGE = (ValueError, EOFError, OSError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_sets(content: bytes, name: str) -> Any:
    """Unchecked."""
    if content.startswith((_PICKLE, np.lib.format.MAGIC_PREFIX)):
        advice = "save the arrays by name, with numpy.savez"
        raise InputError(f"{name} is a pickle or a .npy file, which is not loaded; {advice}")
    try:
        if name.lower().endswith(".npz"):
            archive = np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)
            assert archive.zip
            files.check_size(sum(x.file_size for x in archive.zip.infolist()), "unpacked, it")
            return dict(archive)
        return parse_json(_FENCE.sub("", content.decode(json.detect_encoding(content))))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except _DAMAGE as error:
        reason = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise InputError(f"{name} is not a JSON or .npz file of tensors: {reason}") from None


def parse_json(text: str) -> Any:
    if len(text) > limits.JSON_BYTES:
        most = limits.in_bytes(limits.JSON_BYTES)
        raise InputError(f"this is more than {most} of JSON; save such inputs with numpy.savez")
    return json.loads(text, object_pairs_hook=without_repeats)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{key!r} is given twice")
        found[key] = value
    return found
