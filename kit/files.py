"""Reading the user's files, with a limit on their size, and writing files without losing any."""

import filecmp
import io
import shutil
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from kit import limits
from kit.errors import InputError, os_errors

_CHUNK_BYTES = 2**20


def read_bytes(path: str | PathLike[str]) -> bytes:
    content = io.BytesIO()
    with os_errors(f"cannot read {path}"):
        check_size(Path(path).stat().st_size, str(path))
        with Path(path).open("rb") as file:
            while content.write(file.read(_CHUNK_BYTES)):  # A pipe has no size to check in advance.
                check_size(content.tell(), str(path))
    return content.getvalue()


def write_files(files: Mapping[Path, bytes | Path], overwrite: bool) -> list[Path]:
    """Write all the files, or none if that would change one and `overwrite` is not set.

    Contents that are too large to hold may be given as a file to copy.
    """
    for path, contents in files.items():
        with os_errors(f"cannot write {path}"):
            if not overwrite and path.is_file() and not _holds(path, contents):
                raise InputError(f"{path} exists with other contents; overwrite it or rename it")
    for path, contents in files.items():
        with os_errors(f"cannot write {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(contents, Path):
                shutil.copyfile(contents, path)
            else:
                path.write_bytes(contents)
    return list(files)


def _holds(path: Path, contents: bytes | Path) -> bool:
    if isinstance(contents, Path):
        return filecmp.cmp(path, contents, shallow=False)
    return path.read_bytes() == contents


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {limits.in_bytes(limits.FILE_BYTES)}")
