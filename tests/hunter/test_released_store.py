"""`stores/` holds a store as each release wrote it, and the findings that the release listed."""

import functools
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kit
from kit.hunter import migrations
from kit.hunter.plan import HuntPlan
from kit.hunter.runs import HuntRun
from kit.hunter.store import Store
from kit.runner.faults.records import known_faults
from tests.paths import STORES

TABLES = ("programs", "results", "sightings", "triages", "coverage")


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(STORES / "format-1.db", tmp_path))


def query(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


def rows_of(path):
    """The rows, in the columns that the release had."""
    return {
        table: query(path, f"SELECT {released_columns(table)} FROM {table}") for table in TABLES
    }


@functools.cache
def released_columns(table):
    names = query(STORES / "format-1.db", "SELECT name FROM pragma_table_info(?)", table)
    unstyled = "json_remove(aim, '$.options.style')"
    return ", ".join(unstyled if name == "aim" else name for (name,) in names)


def migrated(path):
    return Store.for_hunt(path, HuntPlan.of(seed=300).record())


def test_it_opens_whole_and_reading_leaves_it_unchanged(path, tmp_path):
    listed = json.loads((STORES / "format-1.findings.json").read_text())
    hunt = kit.Hunt(path)
    found = json.loads(json.dumps([finding.as_json() for finding in hunt.findings()]))
    # The one finding that needs passes gains the style in which the release lowered every program.
    assert found[3]["options"].pop("style") == ["no-dataflow", "public"]
    added = {"fingerprint": None, "source": "generated", "operators": []}
    assert found == [finding | added for finding in listed["findings"]]
    assert (hunt.tally().programs, len(hunt.results())) == (listed["programs"], 64)
    assert all(hunt.program(seed).input_sets for seed in hunt.programs().seed)
    assert all(finding.program and finding.target.build for finding in hunt.findings())
    assert {finding.known for finding in hunt.findings()} <= {x.name for x in known_faults()}
    assert hunt.coverage().operators
    assert len([file for file in hunt.export(tmp_path / "out") if file.name == "repro.py"]) == 4
    assert path.read_bytes() == (STORES / "format-1.db").read_bytes()


@pytest.mark.slow
def test_its_findings_still_reproduce(path):
    for finding in kit.Hunt(path).findings():
        row = kit.run(finding.program, finding.target, timed=False).iloc[0]
        assert (row.verdict, row.known) == (finding.verdict, finding.known)


def test_the_migration_keeps_every_row_and_adds_fingerprints(path):
    reader, before = kit.Hunt(path), rows_of(path)
    store = migrated(path)
    assert query(path, "PRAGMA user_version") == [(migrations.FORMAT,)]
    assert rows_of(path) == before
    assert kit.Hunt(path).findings()[0].fingerprint == store.plan["fingerprints"]["0.27"]
    assert reader.tally().programs == 16


@pytest.mark.parametrize("version", range(1, migrations.FORMAT))
def test_an_older_store_gets_the_tables_that_a_new_one_has(path, tmp_path, version):
    with closing(sqlite3.connect(path)) as db, db:
        db.row_factory = sqlite3.Row
        for step in migrations._STEPS[: version - 1]:
            step(db)
        db.execute(f"PRAGMA user_version = {version}")
    before = kit.Hunt(path).results()
    assert (kit.Hunt(path).last_run(), kit.Hunt(path).firings()) == (None, [])
    migrated(path).record_run(run := HuntRun(20, 1.5))
    assert kit.Hunt(path).last_run() == run
    assert kit.Hunt(path).results().equals(before)
    columns = "SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 1, 2"
    assert query(path, columns) == query(migrated(tmp_path / "new.db").path, columns)


def test_a_newer_kit_resumes_an_older_ones_hunt(path):
    Store.for_hunt(path, HuntPlan.of(seed=300).record() | {"kit": "9.0"})
    assert kit.Hunt(path).plan["kit"] == "0.1.0"


def test_a_migration_that_is_interrupted_changes_nothing(path, monkeypatch):
    def interrupted(db):
        migrations.migrate(db)
        if db.execute("PRAGMA database_list").fetchone()["file"]:
            raise KeyboardInterrupt

    monkeypatch.setattr("kit.hunter.store.migrate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        migrated(path)
    assert path.read_bytes() == (STORES / "format-1.db").read_bytes()


@pytest.mark.parametrize(
    ("former", "present"),
    [
        ("fuse-opaque-fields", "fuse-only-projections"),
        ("inplace-overwrites-cast-source", "inplace-overwrites-argument"),
    ],
)
def test_findings_of_merged_faults_become_one(path, former, present):
    columns = {"results": ["known"]} | dict.fromkeys(TABLES[2:4], ("known", "cause", "aim"))
    for table, names in columns.items():
        for name in names:
            for old, new in (("unsigned-sign", former), ("if-branch-storage", present)):
                query(path, f"UPDATE {table} SET {name} = replace({name}, ?, ?)", old, new)
    seeds = query(
        path, "SELECT DISTINCT seed FROM sightings WHERE known IN (?, ?)", former, present
    )
    as_read = kit.Hunt(path).findings()
    migrated(path)
    for merged, *others in (as_read, kit.Hunt(path).findings()):
        assert (merged.known, merged.count, merged.status) == (present, len(seeds), "confirmed")
        assert len(others) == 2
    assert former not in repr(rows_of(path))
    assert f"{present}, {present}" not in repr(rows_of(path))


def test_the_migration_rewords_heap_corruption_in_causes(path):
    crash = "Relax: crash in run: SIGABRT (Aborted): "
    [(first,)] = query(path, "SELECT cause FROM sightings ORDER BY id LIMIT 1")
    for table in ("sightings", "triages"):
        query(path, f"UPDATE {table} SET cause = ? WHERE cause = ?", f"{crash}a spoilt heap", first)
    as_read = kit.Hunt(path).findings()
    migrated(path)
    for reworded, *others in (as_read, kit.Hunt(path).findings()):
        assert (reworded.cause, reworded.status) == (f"{crash}heap corruption", "confirmed")
        assert len(others) == 3
    assert "a spoilt heap" not in repr(rows_of(path))


def test_the_releases_repro_scripts_load_with_their_inputs_and_passes(path):
    for finding in kit.Hunt(path).findings():
        program = kit.parse(finding.files["repro.py"])
        assert program.driver.typical_build.passes == finding.target.build.passes
        assert len(program.input_sets) == len(finding.program.input_sets)


def test_an_own_builds_verdict_is_added_to_the_versions(path):
    query(path, "UPDATE triages SET aim = json_set(aim, '$.tvm', '/own/bin/python')")
    finding = kit.Hunt(path).findings()[0].as_json()
    assert finding["tvm"] == "0.27.0.post1 (/own/bin/python)"
    assert finding["versions"][finding["tvm"]] == "error"


@pytest.mark.slow
def test_it_resumes(path):
    before = rows_of(path)
    hunt = kit.hunt(17, path, workers=1, examine=False, **kit.Hunt(path).keywords())
    assert hunt.programs().seed.tolist() == list(range(300, 317))
    assert (hunt.tally().kit_bugs, hunt.ended_early) == (0, False)
    after = rows_of(path)
    assert all(after[table][: len(before[table])] == before[table] for table in TABLES[:4])
