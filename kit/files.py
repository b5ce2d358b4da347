"""Reading the user's files, with a limit on their size."""

import io
from os import PathLike
from pathlib import Path

from kit import limits
from kit.errors import InputError

_CHUNK_BYTES = 2**20


def read_bytes(path: str | PathLike[str]) -> bytes:
    content = io.BytesIO()
    try:
        check_size(Path(path).stat().st_size, str(path))
        with Path(path).open("rb") as file:
            while content.write(file.read(_CHUNK_BYTES)):  # A pipe has no size to check in advance.
                check_size(content.tell(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return content.getvalue()


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {limits.in_bytes(limits.FILE_BYTES)}")
