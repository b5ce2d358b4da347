"""A hunt as files: its tables as CSV and Parquet, and a folder for each finding."""

from __future__ import annotations

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from kit.errors import InputError
from kit.runner.rows import to_csv

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_NAME = 48


def export_hunt(
    tables: Mapping[str, pd.DataFrame],
    findings: Mapping[str, Mapping[str, str]],
    folder: str | PathLike[str],
    overwrite: bool,
) -> list[Path]:
    """`findings` maps each finding's title, which names its folder, to its files."""
    files: dict[Path, bytes] = {}
    for name, table in tables.items():
        # With a byte-order mark, Excel reads it as UTF-8.
        files[Path(folder, f"{name}.csv")] = to_csv(table).encode("utf-8-sig")
        files[Path(folder, f"{name}.parquet")] = table.to_parquet()
    for title, texts in findings.items():
        subfolder = "-".join(re.findall("[a-z0-9]+", title.lower()))[:_LONGEST_NAME].rstrip("-")
        files |= {Path(folder, subfolder, Path(name).name): texts[name].encode() for name in texts}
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
