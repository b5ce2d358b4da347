"""Tables saved as CSV, with the columns from which each row's program can be made again."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.generator.policy import RandomPolicy
from kit.generator.settings import SEEDS, Settings, whole_number
from kit.ops.tensor import Array
from kit.runner.rows import to_csv

if TYPE_CHECKING:
    import pandas as pd

#: The cells that say how to make one program again, by the names of their columns.
Recipe: TypeAlias = dict[str, Any]

#: Excel holds 32,767 characters in a cell, so a longer program continues in further columns.
_CELL_LENGTH = 32_000
#: Starts each further cell, which could otherwise be taken for a number or a formula.
_CONTINUED = "..."


def generated_recipe(program: Program, seed: int, settings: Settings) -> Recipe:
    """Record every setting, since a later version may have other defaults."""
    return {"seed": seed, "settings": json.dumps(asdict(settings)), "digest": _digest_of(program)}


def text_recipe(program: Program) -> Recipe:
    text = program.astext()
    first, *rest = (text[at : at + _CELL_LENGTH] for at in range(0, len(text), _CELL_LENGTH))
    further = {f"relay_{number}": _CONTINUED + part for number, part in enumerate(rest, 2)}
    return {"digest": _digest(text), "relay": first} | further


def saved_table(frame: pd.DataFrame, recipes: Sequence[Recipe]) -> str:
    """Return the table as CSV, with the kit's version and each row's recipe in the last columns."""
    added = {name: [recipe[name] for recipe in recipes] for name in recipes[0]}
    text = to_csv(frame.assign(kit_version=_kit_version(), **added))
    # Without a byte order mark, Excel reads the file in a legacy encoding.
    return text if text.isascii() else f"\ufeff{text}"


def program_of(row: Mapping[str, Any] | pd.Series[Any]) -> Program:
    """Return the program of one row of a saved table, such as `pandas.read_csv(path).iloc[0]`.

    It raises `InputError` rather than return another program than the one that was run.
    """
    cells = dict(row) if hasattr(row, "keys") else {}
    if not isinstance(cells.get("digest"), str):
        raise InputError(
            "kit.program_of takes one row of a file from the explorer's Save table, with its "
            "digest, such as pandas.read_csv(path).iloc[0]."
        )
    return _parsed(cells) if _has(cells, "relay") else _generated(cells)


def _parsed(cells: dict[str, Any]) -> Program:
    further = takewhile(lambda name: _has(cells, name), (f"relay_{n}" for n in count(2)))
    parts = [cells["relay"], *(cells[name].removeprefix(_CONTINUED) for name in further)]
    text = "".join(parts).replace("\r\n", "\n")
    if _digest(text) != cells["digest"]:
        raise InputError("This row's Relay text has been changed or cut since it was saved.")
    return Program.from_text(text, str(cells.get("program", "program")))


def _generated(cells: dict[str, Any]) -> Program:
    try:
        settings = Settings.from_keywords(dict(json.loads(cells["settings"])))
        seed = whole_number("seed", int(cells["seed"]), SEEDS)
    except (KeyError, TypeError, ValueError, InputError) as error:
        problem = f"This row's seed and settings cannot be used ({error})."
        raise InputError(f"{problem} {_advice(cells)}") from None
    program = Program.generated(seed, settings, RandomPolicy(seed, settings))
    if _digest_of(program) != cells["digest"]:
        problem = f"Seed {seed} gives another program here than the one that was run."
        raise InputError(f"{problem} {_advice(cells)}")
    return program


def _advice(cells: dict[str, Any]) -> str:
    saved, current = cells.get("kit_version"), _kit_version()
    if saved == current:
        return f"The row was edited, or was saved by another build of Relay Lab {current}."
    return f"The table was saved by Relay Lab {saved} and this is {current}, so use {saved}."


def _has(cells: dict[str, Any], name: str) -> bool:
    return isinstance(cells.get(name), str) and bool(cells[name])


def _digest_of(program: Program) -> str:
    """Take the inputs as bytes, since printing large ones takes seconds."""
    arrays = (array for inputs in program.input_sets for array in inputs.values())
    return _digest(replace(program, input_sets=()).astext(), arrays)


def _digest(text: str, arrays: Iterable[Array] = ()) -> str:
    """The prefix stops a spreadsheet from reading the digits as a number."""
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(array.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def _kit_version() -> str:
    return importlib.metadata.version("relay-lab")
