"""Migrating an older store to the current format, without losing anything."""

import json
import sqlite3
from collections.abc import Iterable

from kit.hunter.records import Status
from kit.workers.environment import label_of

_MERGED_IN_FORMAT_2 = {
    "fuse-opaque-fields": "fuse-only-projections",
    "inplace-overwrites-cast-source": "inplace-overwrites-argument",
}


def _to_format_2(db: sqlite3.Connection) -> None:
    """Migrate to format 2. The hunt that resumes the store adds the plan's fingerprints."""
    _rename_faults(db, _MERGED_IN_FORMAT_2)
    for table in ("sightings", "triages"):
        db.execute(f"UPDATE {table} SET cause = replace(cause, 'a spoilt heap', 'heap corruption')")
    # Format 1 listed the releases' verdicts on a finding, but not the user's own build's.
    for row in db.execute("SELECT * FROM triages").fetchall():
        if Status(row["status"]).is_final:
            spec = json.loads(row["aim"])
            own = {label_of(spec["tvm"], spec["version"]): row["verdict"]}
            versions = json.dumps(json.loads(row["versions"]) | own)
            statement = "UPDATE triages SET versions = ? WHERE sighting = ?"
            db.execute(statement, [versions, row["sighting"]])


def _to_format_3(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE runs (started REAL PRIMARY KEY, count INTEGER, minutes REAL,"
        " host TEXT NOT NULL, process INTEGER NOT NULL, updated REAL NOT NULL,"
        " phase TEXT NOT NULL, examining INTEGER NOT NULL)"
    )


def _to_format_4(db: sqlite3.Connection) -> None:
    _record_former_style(db)
    db.execute(
        "CREATE TABLE passes (name TEXT PRIMARY KEY, ran INTEGER NOT NULL,"
        " changed INTEGER NOT NULL, first_seed INTEGER) WITHOUT ROWID"
    )
    db.execute(
        "CREATE TABLE slowdowns (seed INTEGER NOT NULL REFERENCES programs, activity TEXT NOT NULL,"
        " aim TEXT NOT NULL, ms REAL NOT NULL, baseline_ms REAL NOT NULL, is_confirmed INTEGER,"
        " PRIMARY KEY (seed, activity, aim))"
    )
    db.execute("ALTER TABLE results ADD COLUMN baseline_verdict TEXT")
    db.execute("ALTER TABLE sightings ADD COLUMN provenance TEXT NOT NULL DEFAULT 'new'")
    db.execute("ALTER TABLE sightings ADD COLUMN program TEXT")


def _to_format_5(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE samples (seed INTEGER PRIMARY KEY REFERENCES programs,"
        " source TEXT NOT NULL, operator TEXT)"
    )
    db.execute(
        "CREATE TABLE cpu_times (seed INTEGER PRIMARY KEY REFERENCES programs,"
        " seconds REAL NOT NULL)"
    )
    plan = json.loads(db.execute("SELECT plan FROM hunt").fetchone()[0])
    db.execute("UPDATE hunt SET plan = ?", [json.dumps({"source": ["generated"]} | plan)])


#: The first step takes a store from format 1 to format 2, and so on.
_STEPS = [_to_format_2, _to_format_3, _to_format_4, _to_format_5]
FORMAT = 1 + len(_STEPS)


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Migrate in the caller's transaction, so an interruption leaves the old format intact."""
    for step in _STEPS[format_of(db) - 1 :]:
        step(db)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _record_former_style(db: sqlite3.Connection) -> None:
    """Record the style that was then the only one, wherever a pass may act otherwise in today's."""

    def styled(text: str) -> str:
        spec = json.loads(text)
        has_passes = spec["base"] == "llvm-fused" or {"passes", "pipeline"} & set(spec["options"])
        if has_passes and not spec["base"].startswith("relay-"):
            spec["options"]["style"] = ["no-dataflow", "public"]
        return json.dumps(spec)

    db.create_function("styled", 1, styled)
    for table in ("sightings", "triages"):
        db.execute(f"UPDATE {table} SET aim = styled(aim)")


def _rename_faults(db: sqlite3.Connection, new_names: dict[str, str]) -> None:
    """Rename known faults, and merge the findings whose faults now share a name."""

    def renamed(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(new_names.get(name, name) for name in names))

    def renamed_spec(text: str) -> str:
        spec = json.loads(text)
        return json.dumps(spec | {"around": renamed(spec["around"])})

    db.create_function("renamed", 1, lambda known: ", ".join(renamed(known.split(", "))))
    db.create_function("renamed_spec", 1, renamed_spec)
    db.execute("UPDATE results SET known = renamed(known) WHERE known IS NOT NULL")
    for table in ("sightings", "triages"):
        db.execute(f"UPDATE {table} SET aim = renamed_spec(aim)")
        db.executemany(
            f"UPDATE {table} SET known = :new, cause = 'known fault ' || :new WHERE known = :old",
            [{"old": old, "new": new} for old, new in new_names.items()],
        )
