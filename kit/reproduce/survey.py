"""Where a report reproduces: a table of TVM's versions against ways to build."""

from __future__ import annotations

import html
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from kit.backends.build import Build
from kit.errors import InputError
from kit.formats.subject import Subject
from kit.reproduce.localise import Localisation, Report, search, trial_of
from kit.runner.case import Case
from kit.runner.rows import Replay, Row, to_frame
from kit.runner.runner import Runner, unsupported_row
from kit.runner.target import Target
from kit.runner.targets import TargetChoice, TvmChoice, described_targets, find_targets, target_of
from kit.runner.targets import target as find_target
from kit.runner.validation import validate
from kit.semantics.expected import GivenOutputs
from kit.semantics.inputs import GivenInputs
from kit.semantics.verdict import Verdict
from kit.workers.environment import Environment
from kit.workers.supervisor import cancel_check_of
from kit.workers.tvms import list_environments

if TYPE_CHECKING:
    import pandas as pd

_RELAX_PIPELINES = ("llvm", "llvm-fused", "llvm-quick")
_RELAY_PIPELINES = ("relay-interpreter", "relay-vm", "relay-graph", "llvm")
#: A control build leaves out these options. The others say where and how the code runs.
_SUSPECT_OPTIONS = {
    "passes": "no passes",
    "pipeline": "usual pipeline",
    "opt_level": "usual opt level",
    "fast_math": "no fast math",
}

#: The table lists the roles in this order.
Role: TypeAlias = Literal["reported", "control", "other"]
_ROLES = get_args(Role)


@dataclass(frozen=True, eq=False)
class SurveyLine:
    """One way to build."""

    label: str
    role: Role
    #: A target for each version that can build in this way.
    targets: dict[Environment, Target]
    #: A representative build, since a report's own code may make several.
    typical: Target
    #: The program and the inputs, if they are not the survey's.
    case: Case | None = None
    rows: dict[Environment, Row] = field(default_factory=dict)


class Survey:
    """A table of verdicts by build and TVM version. Another thread may read it during `run`."""

    def __init__(
        self,
        program: Subject,
        target: TargetChoice = None,
        inputs: GivenInputs | None = None,
        *,
        expected: GivenOutputs | None = None,
        tvm: TvmChoice = None,
        **options: Any,
    ) -> None:
        if not isinstance(program, Subject):
            raise InputError("Give one program, from kit.generate, kit.load or kit.parse.")
        # Seeded inputs wait for `run`, because seeding them runs the reference.
        if inputs is not None or program.input_sets:
            program.inputs(inputs)
        self.program = program
        self.inputs = inputs
        self._expected = expected
        self._runner = Runner.taking(options)
        installed = [version for version in list_environments() if version.installed]
        anywhere = find_targets("llvm", tvm=installed if tvm is None else tvm)
        self.versions = [found.environment for found in anywhere]
        reported = find_targets(target, tvm=self.versions, **options)
        if reported[0].build is None:
            raise InputError(f"The target {reported[0].name!r} builds nothing, so it cannot fail.")
        self.versions = list(dict.fromkeys(own.environment for own in (*anywhere, *reported)))
        self.lines: list[SurveyLine] = []
        typical = reported[0]
        if typical.as_reported and program.driver:
            typical = target_of(program.driver.typical_build, typical.environment)
            with_relay = tuple(own for own in reported if own.environment.has_relay)
            reported = (typical.build and typical.build.needs_relay and with_relay) or reported
        self._add("as reported", "reported", reported, typical)
        if program.node_count:
            self._add_plain_control(typical)
            self._add_others(typical)
        #: The newest version on which the report reproduces, and where the fault lies there.
        self.first_failure: Environment | None = None
        self.localisation: Localisation | None = None
        self._refusals: list[InputError] = []

    @property
    def reported(self) -> SurveyLine:
        return self.lines[0]

    def run(
        self, stop: threading.Event | None = None, changed: Callable[[], object] = lambda: None
    ) -> None:
        """Run and localise the reported build, then the others. Setting `stop` raises `Stopped`."""
        stop = stop or threading.Event()
        case = Case.of(self.program, self.inputs, cancel_check_of(stop), self._expected)
        self._fill([self.reported], case, stop, changed)
        if len(self._refusals) == len(self.reported.targets):
            raise self._refusals[0]
        if failing := self.failing(self.reported):
            self.first_failure = failing[0]
            changed()

            def keep(found: Localisation) -> None:
                self.localisation = found
                changed()

            self.localise(self.reported, failing[0], stop, keep)
            self._add_control_without_the_guilty()
        plain = replace(case, program=self.program.without_driver())
        self._fill(self.lines[1:], plain, stop, changed)

    def failing(self, line: SurveyLine) -> list[Environment]:
        tried = (version for version in self.versions if version in line.rows)
        return [version for version in tried if line.rows[version].verdict.is_fault]

    def localise(
        self, line: SurveyLine, version: Environment, stop: threading.Event, report: Report
    ) -> None:
        """Localise one cell's failure. Setting `stop` raises `Stopped`."""
        runner = replace(self._runner, check_cancel=cancel_check_of(stop))
        target, row = line.targets[version], line.rows[version]

        def keep(found: Localisation) -> None:
            line.rows[version] = found.row
            report(found)

        search(runner, trial_of(runner, self.program, self.inputs, target, row), keep)

    @property
    def summary(self) -> str:
        """A sentence or two that say on which TVM versions the report reproduces."""
        rows = self.reported.rows
        tried = [version for version in self.versions if version in rows]
        fine = [version for version in tried if rows[version].verdict is Verdict.OK]
        if failing := self.failing(self.reported):
            ending = f", but not on {_names(fine, 'or')}." if fine else "."
            return f"Reproduces on {_names(failing)}{ending}"
        unjudged = [version for version in tried if version not in fine]
        parts = [f"Does not reproduce on {_names(fine, 'or')}."] if fine else []
        parts += [f"No verdict on {_names(unjudged, 'or')}."] if unjudged else []
        if others := [line.label for line in self.lines[1:] if self.failing(line)]:
            parts.append(f"Other builds fail: {', '.join(others)}.")
        return " ".join(parts)

    def to_frame(self) -> pd.DataFrame:
        """Return the rows of `kit.run`, each with its `pipeline` and `role`."""
        cells = [
            (line, line.rows[tvm])
            for line in self.lines
            for tvm in self.versions
            if tvm in line.rows
        ]
        frame = to_frame(row for _, row in cells)
        frame.insert(0, "role", [line.role for line, _ in cells])
        frame.insert(0, "pipeline", [line.label for line, _ in cells])
        return frame

    def table(self) -> pd.DataFrame:
        """Return the verdicts, with a row for each pipeline and a column for each version."""
        import pandas as pd

        cells = {
            version.name: [outcome(line.rows.get(version)) for line in self.lines]
            for version in self.versions
        }
        return pd.DataFrame(cells, [line.label for line in self.lines])

    def __str__(self) -> str:
        return "\n\n".join([self.table().to_string(), "\n".join(self._findings)])

    def __repr__(self) -> str:
        return f"<survey of {self.program.name}: {self.summary}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        findings = "<br>".join(map(html.escape, self._findings))
        return {"text/html": f"{self.table().to_html()}<p>{findings}</p>", "text/plain": repr(self)}

    @property
    def _findings(self) -> list[str]:
        return [self.summary, *(self.localisation.lines if self.localisation else ())]

    def _add(
        self,
        label: str,
        role: Role,
        targets: Sequence[Target],
        typical: Target | None = None,
        case: Case | None = None,
    ) -> None:
        """Add a line, unless another line already has that build."""
        if not (usable := {own.environment: own for own in targets if not own.unavailable}):
            return
        line = SurveyLine(label, role, usable, typical or next(iter(usable.values())), case)
        if all(_usual(old.typical) != _usual(line.typical) for old in self.lines):
            self.lines = sorted([*self.lines, line], key=lambda old: _ROLES.index(old.role))

    def _add_others(self, reported: Target) -> None:
        is_relay = reported.build and reported.build.needs_relay
        others = [*(_RELAY_PIPELINES if is_relay else _RELAX_PIPELINES)]
        for name in others + ["relay-vm"] * (self.program.language == "relay"):
            strict_floats = reported.options.get("strict_floats")
            found = described_targets(name, tvm=self.versions, strict_floats=strict_floats)
            self._add(name, "other", [own for own in found if own.environment in self.versions])

    def _add_plain_control(self, reported: Target) -> None:
        suspect = [name for name in reported.options if name in _SUSPECT_OPTIONS]
        if suspect and reported.build:
            kept = {k: v for k, v in reported.options.items() if k not in (*suspect, "tvm")}
            base = find_target(reported.origin or reported.name)
            targets = described_targets(base, tvm=list(self.reported.targets), **kept)
            label = ", ".join(_SUSPECT_OPTIONS[name] for name in suspect)
            self._add(f"control: {label}", "control", targets)

    def _add_control_without_the_guilty(self) -> None:
        found = self.localisation
        if found and (build := found.blame.control):
            label = f"no {found.guilty_pass}"
            name = f"{found.trial.target.name} with {label}"
            targets = [
                replace(target, name=name, build=build, as_reported=False)
                for target in self.reported.targets.values()
            ]
            self._add(f"control: {label}", "control", targets, case=found.trial.case)

    def _fill(
        self,
        lines: list[SurveyLine],
        case: Case,
        stop: threading.Event,
        changed: Callable[[], object],
    ) -> None:
        runner = replace(self._runner, check_cancel=cancel_check_of(stop))

        def fill(line: SurveyLine, target: Target) -> None:
            runner.check_cancel()
            try:
                validate(target)
            except InputError as refusal:  # For example, this version lacks a pass.
                line.rows[target.environment] = unsupported_row(self.program, target, str(refusal))
                self._refusals.append(refusal)
            else:
                own = line.case or case
                row = runner.rows(own, target)[0]
                if not (own.program.driver or row.replay):
                    row = replace(row, replay=Replay(own, target))
                line.rows[target.environment] = row
            changed()

        with ThreadPoolExecutor(runner.pool.size) as threads:
            cells = [
                threads.submit(fill, line, own) for line in lines for own in line.targets.values()
            ]
            try:
                for cell in cells:
                    cell.result()
            except BaseException:  # An interrupt must also end the running builds.
                stop.set()
                raise


def survey(
    program: Subject, target: TargetChoice = None, inputs: GivenInputs | None = None, **options: Any
) -> Survey:
    """Run the program on every installed TVM: as reported, then with other pipelines and targets.

    `options` are those of `kit.run`. `tvm` limits the versions that are tried.
    """
    found = Survey(program, target, inputs, **options)
    found.run()
    return found


def outcome(row: Row | None) -> str:
    if row is None:
        return ""
    placed = row.verdict.is_fault and row.verdict is not Verdict.MISMATCH
    return f"{row.verdict} in {row.stage}" if placed else str(row.verdict)


def _usual(target: Target) -> Build | None:
    """Return the target's build, ignoring a difference that matters to few passes."""
    build = target.build
    return build and replace(build, passes_see_target=True, sources={})


def _names(versions: Sequence[Environment], last: str = "and") -> str:
    *most, final = (version.name for version in versions)
    return f"{', '.join(most)} {last} {final}" if most else final
