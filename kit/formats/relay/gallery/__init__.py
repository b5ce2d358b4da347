"""Example programs. Each is a file here, numbered in reading order.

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
    #: The file as it was written, with the comments that parsing drops.
    text: str

    @functools.cached_property
    def program(self) -> Program:
        return Program.from_text(self.text, self.name)


def example(name: str) -> Program:
    """A short program from the gallery. `kit.examples()` lists the names."""
    return find_example(name).program


def examples() -> pd.DataFrame:
    """The gallery: each example's name, its title, and what to notice in it."""
    import pandas as pd

    rows = [(each.name, each.title, each.notice) for each in list_examples()]
    return pd.DataFrame(rows, columns=["name", "title", "notice"])


def find_example(name: str) -> Example:
    for each in list_examples():
        if each.name == name:
            return each
    names = ", ".join(each.name for each in list_examples())
    raise InputError(f"There is no example {name!r}. Choose from {names}.")


@functools.cache
def list_examples() -> tuple[Example, ...]:
    return tuple(map(_read, sorted(Path(__file__).parent.glob("*.relay"))))


def _read(path: Path) -> Example:
    text = path.read_text("utf-8")
    title, notice, *_ = re.findall(r"^// (.*)", text, re.MULTILINE)
    return Example(path.stem.partition("-")[2], title, notice, text)
