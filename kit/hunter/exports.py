"""A hunt as files: its tables as CSV and Parquet, and a folder for each finding."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from kit.errors import InputError
from kit.runner.rows import to_csv

if TYPE_CHECKING:
    from kit.hunter.findings import Finding, Hunt

_LONGEST_NAME = 48


def export_hunt(hunt: Hunt, folder: str | PathLike[str], overwrite: bool) -> list[Path]:
    files: dict[Path, bytes] = {}
    for name, table in (("findings", hunt.to_frame()), ("results", hunt.results())):
        # With a byte-order mark, Excel reads it as UTF-8.
        files[Path(folder, f"{name}.csv")] = to_csv(table).encode("utf-8-sig")
        files[Path(folder, f"{name}.parquet")] = table.to_parquet()
    for finding in hunt.findings():
        for name, text in (finding.files or {"program.relay": finding.text}).items():
            files[Path(folder, _folder_of(finding), Path(name).name)] = text.encode()
    try:
        for path, contents in files.items():
            if not overwrite and path.exists() and path.read_bytes() != contents:
                raise InputError(f"{path} exists; choose another folder, or overwrite it")
        for path, contents in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return list(files)


def _folder_of(finding: Finding) -> str:
    words = re.findall("[a-z0-9]+", (finding.known or finding.cause).lower())
    return f"{finding.number:03}-{'-'.join(words)}"[:_LONGEST_NAME].rstrip("-")
