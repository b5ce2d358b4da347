import csv
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pandas as pd
import pytest

import kit
from kit.hunter.store import FORMAT, Store, sole_writer
from tests.hunter.hunts import recorded, run_command, wait_until
from tests.hunter.records import FORMULA, PLAN, checked


@pytest.fixture
def store(tmp_path):
    store = Store.for_hunt(tmp_path / "a #1? 100%.db", PLAN)
    store.record(list(map(checked, range(30))), 1.0)
    return store


def edited(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)


def scribble(path):
    with path.open("r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 4096 * 8)


SPOILERS = {
    f"has format {FORMAT + 1}": lambda path: edited(path, f"PRAGMA user_version = {FORMAT + 1}"),
    "is not a hunt's": lambda path: edited(path, "PRAGMA application_id = 0"),
    "is not a hunt's SQLite store": lambda path: path.write_text("seed,verdict\n"),
    "is damaged": scribble,
    "is damaged ": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
}


@pytest.mark.parametrize("message", SPOILERS)
def test_a_newer_foreign_or_damaged_file_is_refused_and_left_alone(store, message):
    SPOILERS[message](store.path)
    before = store.path.read_bytes()
    for opening in (kit.Hunt, lambda path: Store.for_hunt(path, PLAN)):
        with pytest.raises(kit.InputError, match=message):
            opening(store.path)
    assert [each.read_bytes() for each in store.path.parent.iterdir()] == [before]


def test_reading_makes_no_file(tmp_path):
    done = run_command("findings", "--store", tmp_path / "missing.db")
    assert (done.returncode, "No such file" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_other_settings_never_mix(store):
    before = store.path.read_bytes()
    with pytest.raises(
        kit.InputError, match=r'settings changed from \{"depth": 2\} to \{"depth": 3\}'
    ):
        Store.for_hunt(store.path, PLAN | {"settings": {"depth": 3}})
    assert store.path.read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        {"mine.py": {"module": "mine", "files": {"mine.py": "edited"}}},
        {"mine.py": {"module": "other", "files": {"mine.py": "text"}}},
        {"os": {"module": "os", "files": {}}},
    ],
)
def test_a_store_that_holds_other_code_than_the_callers_is_not_resumed(tmp_path, change):
    sources = {"mine.py": {"module": "mine", "files": {"mine.py": "text"}}}
    Store.for_hunt(tmp_path / "theirs.db", PLAN | {"sources": sources | change})
    with pytest.raises(kit.InputError, match="another version of"):
        Store.for_hunt(tmp_path / "theirs.db", PLAN | {"sources": sources})


def test_a_second_hunt_on_one_store_records_nothing_twice(store):
    with pytest.raises(kit.InputError, match="Another hunt"):
        Store.for_hunt(store.path, PLAN).record([checked(30), checked(29)], 2.0)
    assert len(kit.Hunt(store.path).results()) == 30


def test_a_second_hunt_is_turned_away_before_it_starts(store):
    with sole_writer(store.path), pytest.raises(kit.InputError, match="Another hunt"):
        kit.hunt(1, store.path, targets="llvm")


def test_text_stays_text_in_every_export(store, tmp_path):
    hunt, out = kit.Hunt(store.path), tmp_path / "out"
    written = hunt.export(out)
    assert all(out in path.resolve().parents for path in written)
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["message"] for row in csv.DictReader(file)} == {f"'{FORMULA}"}
    assert set(pd.read_parquet(out / "results.parquet").message) == {FORMULA}
    assert pd.read_parquet(out / "findings.parquet")["count"].tolist() == [30]
    assert "<b>" not in hunt._repr_html_()


def test_an_export_changes_no_file_unasked(store, tmp_path):
    hunt, table = kit.Hunt(store.path), tmp_path / "out" / "results.csv"
    table.parent.mkdir()
    table.write_text("mine")
    with pytest.raises(kit.InputError, match=r"results\.csv exists"):
        hunt.export(table.parent)
    assert [each.read_text() for each in table.parent.iterdir()] == ["mine"]


WRITER = """
import sys
from kit.hunter.store import Store
from tests.hunter.records import PLAN, checked
store = Store.for_hunt(sys.argv[1], PLAN)
while True:
    count, _ = store.extent()
    store.record([checked(count + place) for place in range(7)], 0.0)
    print(count + 7, flush=True)
"""


def assert_whole(path, at_least):
    hunt = kit.Hunt(path)
    count = hunt.tally().programs
    assert (count % 7, count >= at_least) == (0, True)
    assert hunt.programs().seed.tolist() == hunt.results().seed.tolist() == list(range(count))


@pytest.mark.slow
@pytest.mark.sweep(every=3)
@pytest.mark.parametrize("seed", range(3))
def test_a_kill_in_the_middle_of_a_record_loses_nothing_recorded(tmp_path, seed):
    dice, path = random.Random(seed), tmp_path / "hunt.db"
    for _ in range(4):
        before = recorded(path)
        writer = subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE)
        wait_until(lambda before=before: recorded(path) > before)
        time.sleep(dice.random() / 20)
        writer.kill()
        assert_whole(path, int(writer.communicate()[0].split()[-1]))


@pytest.mark.slow
def test_a_full_disk_loses_nothing_recorded(tmp_path):
    path = tmp_path / "hunt.db"
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))"
    line = [sys.executable, "-B", "-c", limit + WRITER, path]
    done = subprocess.run(line, capture_output=True, text=True)
    assert "The results so far are saved" in done.stderr
    count = int(done.stdout.split()[-1])
    assert_whole(path, count)
    Store.for_hunt(path, PLAN).record([checked(count + place) for place in range(7)], 0.0)
    assert_whole(path, count + 7)


def test_results_are_exported_in_parts_that_make_one_table(tmp_path, monkeypatch):
    monkeypatch.setattr("kit.hunter.tables._ROWS_AT_A_TIME", 2)
    batch = list(map(checked, range(5)))
    batch[-1].results[0] |= {"known": "unsigned-sign", "max_error": 0.5}
    Store.for_hunt(tmp_path / "hunt.db", PLAN).record(batch, 1.0)
    for _ in range(2):  # The same files are not a conflict.
        kit.Hunt(tmp_path / "hunt.db").export(tmp_path / "out")
    for table in (
        pd.read_csv(tmp_path / "out/results.csv"),
        pd.read_parquet(tmp_path / "out/results.parquet"),
    ):
        assert list(table.seed) == list(range(5))
        assert list(table.known.fillna("")) == [""] * 4 + ["unsigned-sign"]
        assert table.max_error.sum() == 0.5
