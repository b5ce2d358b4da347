"""A hunt's store, which is one SQLite file. `schema.sql` defines its tables.

It uses a rollback journal, not a write-ahead log: that works on a cluster's shared disk, and leaves
all that was recorded in the one file.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from kit.backends.pass_sources import PassSource
from kit.backends.pass_specs import is_own_pass, name_of
from kit.errors import InputError
from kit.hunter.migrations import FORMAT, format_of, migrate
from kit.hunter.records import (
    Activity,
    Occurrence,
    Provenance,
    SeedResult,
    Slowdown,
    Status,
    Triage,
    Unexamined,
)
from kit.hunter.runs import HuntRun, RunPhase
from kit.hunter.sources import GENERATED
from kit.hunter.trust import TrustedCode
from kit.runner.target_spec import TargetSpec
from kit.workers.cache import cache_folder

RESUME = "The results so far are saved. Repeat the same call or command to resume."
#: The keys of a stored plan that are not settings. A newer kit may resume an older one's hunt.
_NOT_SETTINGS = ("kit", "fingerprints", "sources")
#: The settings that an older kit did not have, and so did not store.
_LATER_SETTINGS = ("random_schedules",)
#: The first with `ON CONFLICT`.
_OLDEST_SQLITE = (3, 24)
_APPLICATION_ID = int.from_bytes(b"RLab")
_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES, _FORMAT_AT, _APPLICATION_AT = 100, slice(60, 64), slice(68, 72)
#: Readers and the writer wait for each other for at most this long.
_LOCK_SECONDS = 300
#: How many occurrences of a cause are tried. With a baseline, giving up on one could mean green.
_TRIAGES_PER_CAUSE, _TRIAGES_WITH_A_BASELINE = 3, 10
#: Closing a file drops all of this process's locks on it, so one thread uses stores at a time.
_IN_USE = threading.RLock()


class Store:
    def __init__(self, path: str | PathLike[str]) -> None:
        """Open an existing store. Any other kind of file is refused."""
        self.path = Path(path)
        #: For an older format: the file's size and time, and a migrated copy of it as it was then.
        self._copy: tuple[tuple[int, int], sqlite3.Connection] | None = None
        _check_header(self.path)
        with self._file() as db:
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
        with self.connected() as db:
            (plan,) = db.execute("SELECT plan FROM hunt").fetchone()
        self.plan: dict[str, Any] = json.loads(plan)

    @classmethod
    def for_hunt(
        cls,
        path: str | PathLike[str],
        plan: Mapping[str, Any],
        modified: Mapping[str, float] | None = None,
    ) -> Store:
        """Create a store, or open one from a hunt with the same settings and builds of TVM.

        `modified` says when each of the user's own builds last changed.
        """
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InputError(
                f"A hunt needs SQLite 3.24 or later, and this Python has {sqlite3.sqlite_version}."
                " Use a Python from conda or uv, which brings its own."
            )
        file = Path(path)
        with _explained(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            if not file.exists() or _is_blank(file):
                _create(file, plan)
        store = cls(file)
        store._check_builds(plan.get("fingerprints", {}), modified or {})
        store._check_settings(plan)
        store._check_sources(plan.get("sources", {}))
        with store._file() as db:
            if format_of(db) < FORMAT:
                migrate(db)
                store.plan["fingerprints"] = plan.get("fingerprints", {})
                db.execute("UPDATE hunt SET plan = ?", [json.dumps(store.plan)])
        return store

    def _check_builds(self, fingerprints: Mapping[str, str], modified: Mapping[str, float]) -> None:
        """Refuse a changed TVM build. Format 1 has no fingerprints, so compare file times."""
        recorded = self.plan.get("fingerprints", {})
        for name, now in fingerprints.items():
            if name in recorded and recorded[name] != now:
                change = f"the hash of TVM's files was {recorded[name]}, and is now {now}"
            elif not recorded and modified.get(name, 0) > self.path.stat().st_mtime:
                change = "TVM's files are newer than the store"
            else:
                continue
            raise InputError(
                f"{self.path} holds a hunt on another build of TVM {name}: {change}. The results "
                "say nothing about this build, and are left as they are. Name another store to "
                "hunt on this build, or go back to the earlier build to resume."
            )

    def _check_settings(self, plan: Mapping[str, Any]) -> None:
        for name in plan:
            if name in _LATER_SETTINGS and name not in self.plan:
                continue
            if name not in _NOT_SETTINGS and self.plan.get(name) != plan[name]:
                before, now = (json.dumps(source.get(name)) for source in (self.plan, plan))
                raise InputError(
                    f"{self.path} holds a hunt with other settings: {name} changed from "
                    f"{before} to {now}. Use the earlier settings to resume, or name another store."
                )

    def _check_sources(self, sources: Mapping[str, Any]) -> None:
        """Refuse any code but the caller's own, since a resumed hunt runs what its store holds."""
        recorded = self.plan.get("sources", {})
        for home in {**sources, **recorded}:
            before, now = (side.get(home, {}) for side in (recorded, sources))
            if any(before.get(part) != now.get(part) for part in ("module", "files")):
                raise InputError(
                    f"{self.path} holds a hunt on another version of {home}. The results say"
                    " nothing about this version, and are left as they are. Name another store."
                )

    @property
    def has_baseline(self) -> bool:
        return bool(self.plan.get("against")) or any(map(is_own_pass, self.chosen_passes))

    @property
    def chosen_passes(self) -> list[str]:
        """The names of the passes that the user asked for."""
        targets = self.plan.get("targets", ())
        return [name_of(spec) for target in targets for spec in target.get("passes", ())]

    @property
    def code(self) -> TrustedCode:
        """The own passes, TVMs and models that the store holds, for a caller that has trust."""
        recorded = self.plan.get("sources", {}).items()
        sources = {home: PassSource(**source, is_stored=True) for home, source in recorded}
        return TrustedCode(sources, self.versions, has_models=True)

    @property
    def versions(self) -> dict[str, str]:
        """The version of each hunted TVM and then of any baseline, by its name."""
        used = (*self.plan.get("targets", ()), *filter(None, [self.plan.get("against")]))
        return {build["tvm"]: build["version"] for build in used}

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction, so a reader sees one state and a writer records all or nothing.

        Reading never changes the file: an older format is read from a migrated copy in memory.
        """
        with self._file() as db:
            yield db if format_of(db) == FORMAT else self._migrated_copy(db)

    def _migrated_copy(self, db: sqlite3.Connection) -> sqlite3.Connection:
        status = self.path.stat()
        stamp = status.st_size, status.st_mtime_ns
        if self._copy is None or self._copy[0] != stamp:
            copy = sqlite3.connect(":memory:", check_same_thread=False)
            weakref.finalize(self, copy.close)
            copy.row_factory = sqlite3.Row
            db.backup(copy)
            with copy:
                migrate(copy)
            copy.execute("PRAGMA query_only = ON")
            if self._copy:
                self._copy[1].close()
            self._copy = stamp, copy
        return self._copy[1]

    @contextmanager
    def _file(self) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        with (
            _IN_USE,
            _explained(self.path),
            closing(sqlite3.connect(address, _LOCK_SECONDS, uri=True)) as db,
            db,
        ):
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            yield db

    def extent(self) -> tuple[int, float]:
        """Return the store's number of programs, and the seconds that they took."""
        with self.connected() as db:
            last = db.execute("SELECT seed, seconds FROM programs ORDER BY seed DESC").fetchone()
        return (last["seed"] + 1 - self.plan["seed"], last["seconds"]) if last else (0, 0.0)

    def cpu_seconds(self) -> float | None:
        """Return the CPU time that its programs took, unless some of it was not measured."""
        query = "SELECT cpu_times.seconds FROM programs LEFT JOIN cpu_times USING (seed)"
        with self.connected() as db:
            last = db.execute(f"{query} ORDER BY seed DESC").fetchone()
        return last["seconds"] if last else 0.0

    def record(
        self, batch: Sequence[SeedResult], seconds: float, cpu_seconds: float | None = None
    ) -> None:
        with self.connected() as db:
            if cpu_seconds is not None:
                _insert(db, "cpu_times", seed=batch[-1].seed, seconds=cpu_seconds)
            for done in batch:
                kept = ("seed", "text", "nodes", "skipped", "kit_bug")
                program = {name: getattr(done, name) for name in kept} | {"seconds": seconds}
                _insert(db, "programs", settings=json.dumps(done.settings), **program)
                if done.source != GENERATED:
                    sample = {"source": done.source, "operator": done.operator}
                    _insert(db, "samples", seed=done.seed, **sample)
                for result in done.results:
                    _insert(db, "results", seed=done.seed, **result)
                for occurrence in done.occurrences:
                    columns = _columns(occurrence) | {"provenance": occurrence.provenance}
                    _insert(db, "sightings", seed=done.seed, program=occurrence.program, **columns)
                for slowdown in done.slowdowns:
                    _insert(db, "slowdowns", **_columns(slowdown))
                db.executemany(
                    "INSERT INTO coverage VALUES (?, ?, ?, ?, ?) "
                    "ON CONFLICT (kind, what, within) DO UPDATE SET count = count + excluded.count",
                    [(*key, count, done.seed) for key, count in done.coverage.items()],
                )
                db.executemany(
                    "INSERT INTO passes VALUES (:name, 1, :changed, :seed) ON CONFLICT (name) DO"
                    " UPDATE SET ran = ran + 1, changed = changed + :changed,"
                    " first_seed = coalesce(first_seed, :seed)",
                    [
                        {"name": name, "changed": changed, "seed": done.seed if changed else None}
                        for name, changed in done.changes.items()
                    ],
                )

    def record_triage(self, occurrence: int, triage: Triage) -> None:
        """Record the result. If it excuses an own pass, the occurrence leaves its finding."""
        with self.connected() as db:
            if (found := triage.occurrence).provenance is Provenance.EXPOSED:
                db.execute(
                    "UPDATE sightings SET provenance = ?, cause = ?, known = ? WHERE id = ?",
                    [found.provenance, found.cause, found.known, occurrence],
                )
                return
            plain = {"status": triage.status.value, "text": triage.text, "nodes": triage.nodes}
            coded = {"versions": json.dumps(triage.versions), "files": json.dumps(triage.files)}
            columns = plain | coded | _columns(triage.occurrence)
            _insert(db, "triages", sighting=occurrence, **columns)

    def record_slowdown(self, slowdown: Slowdown) -> None:
        with self.connected() as db:
            db.execute(
                "UPDATE slowdowns SET (ms, baseline_ms, is_confirmed) = (:ms, :baseline_ms,"
                " :is_confirmed) WHERE (seed, activity, aim) = (:seed, :activity, :aim)",
                _columns(slowdown),
            )

    def record_run(self, run: HuntRun) -> None:
        """Add a run, or replace its earlier record."""
        with self.connected() as db:
            db.execute("DELETE FROM runs WHERE started = ?", [run.started])
            _insert(db, "runs", **vars(run) | {"phase": run.phase.value})

    def last_run(self) -> HuntRun | None:
        with self.connected() as db:
            row = db.execute("SELECT * FROM runs ORDER BY rowid DESC LIMIT 1").fetchone()
        return replace(HuntRun(**row), phase=RunPhase(row["phase"])) if row else None

    def to_triage(self, cause: str, provenance: Provenance = Provenance.NEW) -> Unexamined | None:
        """Return the occurrence to triage next, or None if the cause is done."""
        with self.connected() as db:
            rows = db.execute(
                "SELECT status FROM triages JOIN sightings ON id = sighting"
                " WHERE triages.cause = ? AND provenance = ?",
                [cause, provenance],
            )
            if self._is_settled([Status(status) for (status,) in rows], provenance):
                return None
            row = db.execute(
                "SELECT sightings.*, nodes, coalesce(program, text) AS text"
                " FROM sightings JOIN programs USING (seed)"
                " WHERE cause = ? AND provenance = ? AND id NOT IN (SELECT sighting FROM triages)"
                " ORDER BY id LIMIT 1",
                [cause, provenance],
            ).fetchone()
        if not row:
            return None
        occurrence = replace(occurrence_in(row, self.code), provenance=provenance)
        return Unexamined(row["id"], row["seed"], row["text"], row["nodes"], occurrence)

    def _is_settled(self, tried: Sequence[Status], provenance: Provenance) -> bool:
        if not self.has_baseline:
            return len(tried) >= _TRIAGES_PER_CAUSE or any(status.is_final for status in tried)
        most = _TRIAGES_WITH_A_BASELINE if provenance is Provenance.NEW else _TRIAGES_PER_CAUSE
        return len(tried) >= most or any(status.is_steady for status in tried)

    def to_retime(self, activity: Activity, most: int) -> tuple[str, Slowdown] | None:
        """Return the worst suspected slowdown and its program, unless `most` are confirmed."""
        with self.connected() as db:
            row = db.execute(
                "SELECT slowdowns.*, text FROM slowdowns JOIN programs USING (seed)"
                " WHERE activity = :activity AND is_confirmed IS NULL AND :most >"
                " (SELECT count(*) FROM slowdowns WHERE activity = :activity AND is_confirmed)"
                " ORDER BY baseline_ms / ms LIMIT 1",
                {"activity": activity, "most": most},
            ).fetchone()
        return (row["text"], slowdown_in(row, self.code)) if row else None

    def causes(self, provenance: Provenance = Provenance.NEW) -> list[str]:
        """Return the causes in the order in which they were first seen."""
        query = "SELECT cause FROM sightings WHERE provenance = ? GROUP BY 1 ORDER BY min(id)"
        with self.connected() as db:
            return [cause for (cause,) in db.execute(query, [provenance])]

    def known_occurrences(self) -> Iterator[tuple[int, Occurrence]]:
        """Yield each failure that a known fault explains, with its seed, in order."""
        code = self.code
        with self.connected() as db:
            for row in db.execute("SELECT * FROM sightings WHERE known IS NOT NULL ORDER BY id"):
                yield row["seed"], occurrence_in(row, code)

    def confirmed_findings(self) -> int:
        query = "SELECT status FROM triages JOIN sightings ON id = sighting WHERE provenance = ?"
        with self.connected() as db:
            return sum(Status(row[0]).is_steady for row in db.execute(query, [Provenance.NEW]))


@contextmanager
def sole_writer(path: str | PathLike[str]) -> Iterator[None]:
    """Lock the store for this user. Another user's hunt stops when it records a used seed."""
    name = hashlib.sha256(bytes(Path(path).resolve())).hexdigest()[:16]
    lock = filelock.FileLock(cache_folder() / "locks" / name, blocking=False)
    with _explained(Path(lock.lock_file)):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another hunt is writing to {path}.") from None
    try:
        yield
    finally:
        lock.release()


def occurrence_in(row: sqlite3.Row, trusted: TrustedCode) -> Occurrence:
    plain = {name: row[name] for name in ("cause", "verdict", "stage", "message", "known")}
    return Occurrence(spec=trusted.granted(TargetSpec.from_json(row["aim"])), **plain)


def slowdown_in(row: sqlite3.Row, trusted: TrustedCode) -> Slowdown:
    is_confirmed = None if row["is_confirmed"] is None else bool(row["is_confirmed"])
    what = row["seed"], Activity(row["activity"]), trusted.granted(TargetSpec.from_json(row["aim"]))
    return Slowdown(*what, row["ms"], row["baseline_ms"], is_confirmed)


def _columns(record: Occurrence | Slowdown) -> dict[str, Any]:
    only_sighted = ("provenance", "program")
    plain = {name: value for name, value in vars(record).items() if name not in only_sighted}
    return {"aim": plain.pop("spec").as_json()} | plain


def _insert(db: sqlite3.Connection, table: str, **columns: Any) -> None:
    slots = ", ".join(f":{name}" for name in columns)
    db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({slots})", columns)


def _create(path: Path, plan: Mapping[str, Any]) -> None:
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"BEGIN; {marks} {schema}")
        db.execute("INSERT INTO hunt VALUES (?)", [json.dumps(plan)])


def _is_blank(path: Path) -> bool:
    """Return whether the file is empty, once SQLite has rolled back an interrupted creation."""
    if path.stat().st_size and Path(f"{path}-journal").exists():
        _check_header(path)
        with closing(sqlite3.connect(path, _LOCK_SECONDS)) as db:
            db.execute("PRAGMA schema_version")
    return path.is_file() and not path.stat().st_size


def _check_header(path: Path) -> None:
    """Read the header directly, because SQLite might write to a file that is not a store."""
    with _IN_USE, _explained(path), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if not header:
        raise InputError(f"{path} is empty: no hunt has recorded anything in it yet.")
    if not header.startswith(_MAGIC) or int.from_bytes(header[_APPLICATION_AT]) != _APPLICATION_ID:
        raise InputError(f"{path} is not a hunt's SQLite store. The file was not changed.")
    if (version := int.from_bytes(header[_FORMAT_AT])) > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this Relay Lab reads up to {FORMAT}. Upgrade it to "
            "open the store, which was left as it is."
        )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    except sqlite3.IntegrityError:
        raise InputError(f"Another hunt is writing to {path}, so this one has stopped.") from None
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise InputError(f"{path} is damaged ({error}). It was left as it is.") from None
        raise InputError(f"cannot use {path}: {error}. {RESUME}") from None
