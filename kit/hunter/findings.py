"""Reading a hunt's store, whether or not the hunt still runs."""

from __future__ import annotations

import html
import json
import re
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from kit.errors import InputError, os_errors
from kit.files import write_files
from kit.formats.registry import text_file_of
from kit.formats.subject import Subject
from kit.generator.coverage import Coverage
from kit.generator.settings import Settings
from kit.hunter.baseline_report import BaselineReport
from kit.hunter.firing import Firing, changes_line, idle_warnings
from kit.hunter.progress import progress_in
from kit.hunter.records import Status
from kit.hunter.runs import HuntRun
from kit.hunter.sources import GENERATED
from kit.hunter.store import Store, occurrence_in
from kit.hunter.support import OperatorSupport, support_in, support_lines
from kit.hunter.tables import results_in, results_in_parts, table_in, write_table
from kit.hunter.trust import TrustedCode
from kit.reproduce.saving import placed
from kit.runner.options import checked_options
from kit.runner.target import Target
from kit.runner.target_spec import DEFAULT, TargetSpec
from kit.words import quantity
from kit.workers.environment import label_of

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_FOLDER_NAME = 48
_PLAIN_KEYWORDS = (
    "source",
    "random_passes",
    "seed",
    "reduce",
    "catalogue",
    "time_limit",
    "memory_limit_mb",
)
_CAUSES = """
    SELECT cause, count(DISTINCT seed) AS count, min(id) AS first, min(seed) AS seed
    FROM sightings WHERE provenance = 'new' GROUP BY cause ORDER BY first
"""
_SMALLEST = """
    SELECT sightings.*, nodes, source, coalesce(program, text) AS text
    FROM sightings JOIN programs USING (seed) LEFT JOIN samples USING (seed)
    WHERE cause = ? AND provenance = 'new' ORDER BY nodes, id LIMIT 1
"""
_TRIAGES = """
    SELECT triages.*, source
    FROM triages JOIN sightings ON id = sighting LEFT JOIN samples USING (seed)
    WHERE triages.cause = ? AND provenance = 'new' ORDER BY sighting DESC
"""
_OPERATORS = """
    SELECT DISTINCT operator FROM sightings JOIN samples USING (seed)
    WHERE cause = ? AND provenance = 'new' AND operator IS NOT NULL ORDER BY 1
"""
#: With a baseline, these are no findings. `BaselineReport.flaky` lists them.
_UNSTEADY = (Status.FLAKY, Status.NOT_REPRODUCED)
_FINDING_COLUMNS = (
    *("number", "status", "verdict", "stage", "cause", "known", "count", "nodes", "target"),
    *("options", "tvm", "stepped_around", "shortcut", "versions", "seed", "seconds", "message"),
    *("fingerprint", "source", "operators", "program"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One distinct fault, with the smallest program that is known to show it."""

    #: Findings are numbered from 1, in the order in which they were first seen.
    number: int
    status: Status
    cause: str
    verdict: str
    stage: str | None
    message: str
    known: str | None
    #: How many programs triggered it.
    count: int
    #: The seed of the first such program, and how long the hunt had run by then.
    seed: int
    seconds: float
    nodes: int
    text: str
    spec: TargetSpec
    #: The fingerprint of the TVM on which it was found. None in a store of format 1.
    fingerprint: str | None = None
    #: The verdict on that TVM, and on every other installed TVM.
    versions: dict[str, str] = field(default_factory=dict)
    #: The program, its inputs, `repro.py` and `report.md` by file name. Empty until triage.
    files: dict[str, str] = field(default_factory=dict)
    #: Where `text` came from, and the frameworks' operators whose samples triggered the fault.
    source: str = GENERATED
    operators: tuple[str, ...] = ()
    trusted: TrustedCode = field(default_factory=TrustedCode)

    @property
    def program(self) -> Subject:
        return self.trusted.program(self.source, self.text, f"finding-{self.number}")

    @property
    def target(self) -> Target:
        """The target on which `program` fails."""
        return self.spec.target

    def as_json(self) -> dict[str, Any]:
        spec = self.spec
        derived = {
            "status": self.status.value,
            "target": spec.base,
            "options": dict(spec.overrides),
            "tvm": spec.tvm_label,
            "stepped_around": list(spec.workarounds),
            "shortcut": spec.shortcut,
            "program": self.text,
        }
        return {name: (vars(self) | derived)[name] for name in _FINDING_COLUMNS}

    def __repr__(self) -> str:
        return f"<finding {self.number}, {self.status}: {self.cause}>"


def new_first(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings in the order in which they are shown: the known faults come last."""
    return sorted(findings, key=lambda finding: bool(finding.known))


@dataclass(frozen=True)
class Tally:
    programs: int
    #: The total time of hunting, including earlier calls that this one resumes.
    seconds: float
    findings: int
    kit_bugs: int
    #: Programs that could not be generated, or that no target supports.
    skipped: int = 0

    def __str__(self) -> str:
        rate = f" · {60 * self.programs / self.seconds:,.0f} a minute" if self.seconds else ""
        bugs = f" · {self.kit_bugs:,} hit a bug in Relay Lab" if self.kit_bugs else ""
        skipped = f" ({self.skipped:,} not built)" if self.skipped else ""
        found = quantity(self.findings, "distinct finding")
        return f"{self.programs:,} programs{skipped}{rate} · {found}{bugs}"


class Hunt:
    """The contents of a store. Each method reads the file again.

    It needs `trust` to run an own pass or a TVM that was not added, or to read a PyTorch model.
    """

    def __init__(
        self, store: Store | str | PathLike[str], *, trust: bool | TrustedCode = False
    ) -> None:
        self._store = store if isinstance(store, Store) else Store(store)
        whole = self._store.code if trust else TrustedCode()
        self._trusted = trust if isinstance(trust, TrustedCode) else whole
        self.path = self._store.path
        #: The targets, versions and settings with which it was started.
        self.plan = self._store.plan
        #: Whether the call that returned this was stopped or interrupted before its goal.
        self.ended_early = False

    def tally(self) -> Tally:
        programs, seconds = self._store.extent()
        findings = len(self.findings() if self._store.has_baseline else self._store.causes())
        with self._store.connected() as db:
            kit_bugs, skipped = (
                db.execute(f"SELECT count(*) FROM programs WHERE {name} IS NOT NULL").fetchone()[0]
                for name in ("kit_bug", "skipped")
            )
        return Tally(programs, seconds, findings, kit_bugs, skipped)

    def last_run(self) -> HuntRun | None:
        """Return the limits and phase of the latest call that hunted, if the store records one."""
        return self._store.last_run()

    def findings(self) -> list[Finding]:
        """Return the distinct faults. With a baseline, only those that it lacks are findings."""
        with self._store.connected() as db:
            causes = db.execute(_CAUSES).fetchall()
            fingerprints = self.plan.get("fingerprints", {})
            found = [
                _finding(db, number, cause, fingerprints, self._trusted)
                for number, cause in enumerate(causes, 1)
            ]
        if self._store.has_baseline:
            return [finding for finding in found if finding.status not in _UNSTEADY]
        return [
            replace(finding, status=Status.KNOWN)
            if finding.known and finding.status is Status.WAITING
            else finding
            for finding in found
        ]

    def comparison(self) -> BaselineReport | None:
        """Return the outcome of a gate or of a hunt on own passes, and None for any other hunt."""
        return BaselineReport.of(self._store) if self._store.has_baseline else None

    def firings(self) -> list[Firing]:
        """Return how many programs each pass changed. The passes that the user chose are first."""
        with self._store.connected() as db:
            rows = db.execute("SELECT * FROM passes ORDER BY changed DESC, name").fetchall()
        chosen = self._store.chosen_passes
        return sorted((Firing(*row) for row in rows), key=lambda firing: firing.name not in chosen)

    def passes(self) -> pd.DataFrame:
        """Return the `firings` as a table."""
        import pandas as pd

        return pd.DataFrame(self.firings(), columns=Firing._fields).astype({"first_seed": "Int64"})

    def changes_line(self) -> str:
        """Return the `firings` in words, or nothing if no pass ran."""
        return changes_line(self.firings(), self._store.chosen_passes)

    def warnings(self) -> list[str]:
        """Return the reasons why the hunt may have tested less than the user meant it to."""
        has_pattern = bool(self.plan.get("settings", {}).get("pattern"))
        warnings = idle_warnings(self.firings(), self._store.chosen_passes, has_pattern)
        if self.plan.get("against") and len(set(self.plan["fingerprints"].values())) == 1:
            warnings.append(
                "This TVM and the baseline have the same files, so no patch was tested."
            )
        return warnings

    def builds(self) -> list[str]:
        """Return the hunted TVMs and then any baseline, each with its recorded fingerprint."""
        fingerprints = self.plan.get("fingerprints", {})
        return [
            label_of(name, version) + (f" [{fingerprints[name]}]" if name in fingerprints else "")
            for name, version in self._store.versions.items()
        ]

    def kit_bugs(self) -> list[tuple[str, int, int]]:
        """Return each traceback from the kit, with its count of programs and its first seed."""
        with self._store.connected() as db:
            rows = db.execute(
                "SELECT kit_bug, count(*), min(seed) FROM programs WHERE kit_bug IS NOT NULL"
                " GROUP BY 1 ORDER BY 3"
            )
            return list(map(tuple, rows))

    def keywords(self) -> dict[str, Any]:
        """Return the keywords with which `kit.hunt` resumes this hunt."""
        if policy := self.plan.get("policy"):
            raise InputError(f"This hunt used the policy {policy}. Resume it with that policy.")
        # Other keywords could name code to run, so a store may give only the generator's and these.
        Settings.from_keywords(settings := self.plan["settings"])
        plan = {name: self.plan[name] for name in _PLAIN_KEYWORDS}
        plan["random_schedules"] = self.plan.get("random_schedules", 0)
        if baseline := self.plan.get("against"):
            plan["against"] = _target_here(self._trusted, DEFAULT, **baseline).environment.name
        here = [_target_here(self._trusted, **target) for target in self.plan["targets"]]
        return {**plan, **settings, "targets": here}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each finding."""
        return _frame(self.findings())

    def results(self) -> pd.DataFrame:
        """Return a row for each program and build, and another for each use of workarounds."""
        return results_in(self._store)

    def programs(self) -> pd.DataFrame:
        """Return a row for each seed, with its settings as JSON and its program as text."""
        return table_in(
            self._store,
            f"SELECT programs.*, coalesce(source, '{GENERATED}') AS source"
            " FROM programs LEFT JOIN samples USING (seed) ORDER BY seed",
        )

    def verdicts(self, retries: bool = False) -> pd.DataFrame:
        """Count the verdicts of first builds by target, or those of `retries` with workarounds."""
        return table_in(
            self._store,
            "SELECT target, tvm, options LIKE '%passes=%' AS with_passes, verdict,"
            f" count(*) AS count FROM results WHERE stepped_around = {bool(retries):d}"
            " GROUP BY 1, 2, 3, 4",
        ).astype({"with_passes": "bool"})

    def support(self) -> pd.DataFrame:
        """Return a row for each operator of a framework and each TVM that it was tried on."""
        import pandas as pd

        return pd.DataFrame(self.operator_support(), columns=OperatorSupport._fields)

    def operator_support(self) -> list[OperatorSupport]:
        return support_in(self._store)

    def program(self, seed: int) -> Subject:
        """Return the program and inputs as they were run, even if the generator has changed."""
        return self._trusted.program(*self._stored(seed), f"seed-{seed}")

    def _stored(self, seed: int) -> tuple[str, str]:
        """Return a seed's source and its program's text."""
        with self._store.connected() as db:
            query = (
                "SELECT source, text FROM programs LEFT JOIN samples USING (seed) WHERE seed = ?"
            )
            row = db.execute(query, [int(seed)]).fetchone()
        if not (row and row["text"]):
            raise InputError(f"{self.path} has no program for the seed {seed}.")
        return row["source"] or GENERATED, row["text"]

    def coverage(self) -> Coverage:
        """Return the coverage, for `kit.plot_coverage`."""
        coverage, first = Coverage(), self.plan["seed"]
        coverage.programs, _ = self._store.extent()
        with self._store.connected() as db:
            rows = db.execute("SELECT * FROM coverage ORDER BY first_seed").fetchall()
        seeds: dict[str, list[int]] = {"nestings": [], "operators": []}
        for row in rows:
            getattr(coverage, row["kind"])[row["what"], row["within"]] = row["count"]
            seeds[row["kind"]].append(row["first_seed"])
        coverage.history = [
            (bisect_right(seeds["nestings"], seed), bisect_right(seeds["operators"], seed))
            for seed in range(first, first + coverage.programs)
        ]
        return coverage

    def progress(self) -> pd.DataFrame:
        """Return the cost, the distinct faults and the reach at each moment that was recorded."""
        faults = [found for found in self.findings() if found.status is not Status.NOT_REPRODUCED]
        new = [found.seed for found in faults if not found.known]
        return progress_in(self._store, [found.seed for found in faults], new)

    def export(self, folder: str | PathLike[str], overwrite: bool = False) -> list[Path]:
        """Write the tables and a folder per finding. Files are replaced only with `overwrite`."""
        tables: dict[str, Iterable[pd.DataFrame]] = {
            "findings": [self.to_frame()],
            "results": results_in_parts(self._store),
        }
        if not (support := self.support()).empty:
            tables["support"] = [support]
        with os_errors("cannot write the tables"), TemporaryDirectory() as scratch:
            made = (write_table(parts, Path(scratch, name)) for name, parts in tables.items())
            files = {Path(folder, file.name): file for file in chain(*made)}
            return write_files({**files, **self._programs_files(folder)}, overwrite)

    def _programs_files(self, folder: str | PathLike[str]) -> dict[Path, bytes]:
        files: dict[Path, bytes] = {}
        for found in self.findings():
            title = f"{found.number:03} {found.known or found.cause}".lower()
            subfolder = "-".join(re.findall("[a-z0-9]+", title))[:_LONGEST_FOLDER_NAME].rstrip("-")
            texts = found.files or {text_file_of(found.source): found.text}
            files |= placed(Path(folder, subfolder), {name: texts[name].encode() for name in texts})
        if report := self.comparison():
            files[Path(folder, "comparison.json")] = json.dumps(report.as_json(), indent=2).encode()
            for kind, seed in report.examples:
                # It is not parsed, since it may use operators that this process has not registered.
                source, text = self._stored(seed)
                file = Path(folder, kind, text_file_of(source)).with_stem(f"seed-{seed}")
                files[file] = text.encode()
        return files

    def __repr__(self) -> str:
        light = f" · {report.light}" if (report := self.comparison()) else ""
        return f"<hunt in {self.path}: {self.tally()}{light}>"

    def _repr_html_(self) -> str:
        shown = ["number", "status", "verdict", "stage", "cause", "count", "nodes", "target"]
        notes = filter(
            None,
            (
                str(self.tally()),
                self.changes_line(),
                *support_lines(self.operator_support()),
                *self.warnings(),
            ),
        )
        lines = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        table, report = _frame(new_first(self.findings()))[shown], self.comparison()
        if report:
            lines += f'<p style="white-space: pre-wrap">{html.escape(str(report))}</p>'
        return lines + ("" if report and table.empty else table.to_html(index=False, na_rep=""))


def _finding(
    db: sqlite3.Connection,
    number: int,
    cause: sqlite3.Row,
    fingerprints: dict[str, str],
    trusted: TrustedCode,
) -> Finding:
    triages = db.execute(_TRIAGES, [cause["cause"]]).fetchall()
    examined = max(triages, key=lambda triage: Status(triage["status"]).is_final, default=None)
    row = examined or db.execute(_SMALLEST, [cause["cause"]]).fetchone()
    (seconds,) = db.execute(
        "SELECT seconds FROM programs WHERE seed = ?", [cause["seed"]]
    ).fetchone()
    occurrence = occurrence_in(row, trusted)
    return Finding(
        number=number,
        status=Status(row["status"]) if examined else Status.WAITING,
        count=cause["count"],
        seed=cause["seed"],
        seconds=seconds,
        nodes=row["nodes"],
        text=row["text"],
        fingerprint=fingerprints.get(occurrence.spec.tvm),
        spec=occurrence.spec,
        source=row["source"] or GENERATED,
        operators=tuple(name for (name,) in db.execute(_OPERATORS, [cause["cause"]])),
        trusted=trusted,
        **{name: row[name] for name in ("cause", "verdict", "stage", "message", "known")},
        **{name: json.loads(row[name]) for name in ("versions", "files") if examined},
    )


def _frame(findings: Iterable[Finding]) -> pd.DataFrame:
    import pandas as pd

    records = [finding.as_json() for finding in findings]
    flat = [{name: _cell(value) for name, value in record.items()} for record in records]
    return pd.DataFrame(flat, columns=list(_FINDING_COLUMNS))


def _target_here(
    trusted: TrustedCode, target: str, tvm: str, version: str, **options: Any
) -> Target:
    return trusted.granted(TargetSpec(target, tvm, version, checked_options(options))).target


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_cell(part)}" for name, part in value.items())
    return ", ".join(value) if isinstance(value, list | tuple) else value
