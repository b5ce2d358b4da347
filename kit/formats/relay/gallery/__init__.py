"""Example programs. Each is a file in this folder, numbered in reading order.

A file's first comment is its title, and its second says what to notice.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kit.errors import InputError
from kit.formats.relay.program import Program

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    notice: str
    #: The file's text, with the comments that parsing drops.
    text: str

    @functools.cached_property
    def program(self) -> Program:
        return Program.from_text(self.text, self.name)


def example(name: str) -> Program:
    """Return a short program from the gallery. `kit.examples()` lists the names."""
    return find_example(name).program


def examples() -> pd.DataFrame:
    """Return a table of the gallery: each example's name, title, and what to notice in it."""
    import pandas as pd

    rows = [(entry.name, entry.title, entry.notice) for entry in list_examples()]
    return pd.DataFrame(rows, columns=["name", "title", "notice"])


def find_example(name: str) -> Example:
    by_name = {entry.name: entry for entry in list_examples()}
    if name not in by_name:
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(by_name)}.")
    return by_name[name]


@functools.cache
def list_examples() -> tuple[Example, ...]:
    return tuple(map(_read, sorted(Path(__file__).parent.glob("*.relay"))))


def _read(path: Path) -> Example:
    text = path.read_text("utf-8")
    title, notice, *_ = re.findall(r"^// (.*)", text, re.MULTILINE)
    return Example(path.stem.partition("-")[2], title, notice, text)
