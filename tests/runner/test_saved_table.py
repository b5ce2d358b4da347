"""Every row's program is made again from the saved file alone."""

import csv
import importlib.metadata
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kit
from kit.errors import InputError
from kit.ui.programs.source import ProgramSource
from kit.ui.results.batch import Batch
from tests.ui.messages import finish
from tests.ui.rows import timed_row

SMALL = {"depth": 1, "ops": 2, "input_sets": 1}
LACKS = frozenset({"refs", "sign:int32", "nested_constructors"})
LONG = kit.Program.from_module(
    kit.parse("def @main(%x: Tensor[(9000), float32]) { -%x }").module,
    [{"x": -np.linspace(1, 2, 9000, dtype="float32")}],
    "=SUM(λ)",
)


def saved(batch):
    """Return the file, and the programs that would be run."""
    programs = list(batch.programs())
    for position, program in enumerate(programs):
        batch.rows.append(replace(timed_row("llvm", 1), position=position, program=program.name))
    return batch.csv(0), programs


def read(text):
    return pd.read_csv(io.BytesIO(text.encode()))


def generated(seed=5):
    return ProgramSource.generate(seed, SMALL | {"refs": 1}, LACKS)


BATCHES = {
    "single": lambda: Batch("", generated(2**62 + 1), ["llvm"]),
    "seeds": lambda: Batch.seeds(generated(), ["llvm"], 3),
    "sweep": lambda: Batch.sweep(generated(), ["llvm"], "adt", 2),
    "example": lambda: Batch("", ProgramSource(kit.example("conv-net")), ["llvm"]),
    "reduced": lambda: Batch("", ProgramSource(generated().program, reduced=True), ["llvm"]),
    "long": lambda: Batch("", ProgramSource(LONG), ["llvm"]),
}


@pytest.mark.parametrize("kind", BATCHES)
def test_each_row_gives_its_program_and_inputs(kind):
    text, programs = saved(BATCHES[kind]())
    table = read(text)
    assert set(table.kit_version) == {importlib.metadata.version("relay-lab")}
    for (_, row), program in zip(table.iterrows(), programs, strict=True):
        again = kit.program_of(row)
        assert again.astext() == program.astext()
        np.testing.assert_equal(again.inputs(), program.inputs())


def test_the_explorer_saves_the_settings_that_its_targets_left_in_effect():
    explorer = kit.explorer(seed=4, **SMALL, dtypes=["float16", "int32"], targets=["c"])
    columns = list(finish(explorer, "run").columns.drop("outputs"))
    table = read(explorer.results_panel.csv())
    assert list(table.columns) == [*columns, "kit_version", "seed", "settings", "digest"]
    settings = json.loads(table.settings[0])
    assert settings["dtypes"] == ["int32"]
    assert kit.generate(table.seed[0], **settings).astext() == explorer.program.astext()


def test_a_saved_sweep_is_still_plotted_as_one():
    text, _ = saved(BATCHES["sweep"]())
    assert kit.plot(read(text)).axes[0].get_xlabel() == "adt"


def test_a_spreadsheet_can_hold_every_cell_and_runs_none():
    text, _ = saved(BATCHES["long"]())
    assert text.startswith("\ufeff")
    (record,) = csv.DictReader(io.StringIO(text[1:], newline=""))
    assert record["program"] == "'=SUM(λ)"
    assert "relay_2" in record
    assert all(len(cell) <= 32_767 and cell[:1] not in tuple("=+-@") for cell in record.values())
    assert kit.program_of(record).same_as(LONG)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (
            "seeds",
            {"seed": 77, "kit_version": "0.0.1"},
            "another program.*saved by Relay Lab 0.0.1",
        ),
        ("seeds", {"settings": '{"colour": 1}'}, "no setting colour"),
        ("seeds", {"settings": float("nan")}, "cannot be used"),
        ("seeds", {"digest": None}, "takes one row"),
        ("long", {"relay_2": float("nan")}, "changed or cut"),
    ],
)
def test_another_program_is_never_passed_off_as_the_one_that_ran(kind, changes, message):
    text, _ = saved(BATCHES[kind]())
    with pytest.raises(InputError, match=message):
        kit.program_of(dict(read(text).iloc[0]) | changes)
