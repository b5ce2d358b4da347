"""Localising a failure: finding the guilty pass and, for a wrong value, the first wrong node."""

import html
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from kit.draw import Diagram, layout
from kit.formats.subject import Subject
from kit.reproduce.blame import Blame, BlameSearch, schedule_blame, stage_phrase
from kit.reproduce.divergence import Divergence, NotFound, divergence
from kit.reproduce.importers import importer_blame
from kit.reproduce.passes.diffs import Diff
from kit.reproduce.passes.record import Trace
from kit.reproduce.passes.tracing import trace_build
from kit.reproduce.trials import Trial, first_trial
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.targets import TargetChoice
from kit.semantics.inputs import GivenInputs
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.supervisor import Stopped

_STOPPED = "The search was stopped before it had finished."


@dataclass(frozen=True, eq=False, repr=False)
class Localisation:
    trial: Trial
    blame: Blame
    #: None if no pass ran, or if the build reached a limit, which a traced build would too.
    trace: Trace | None
    #: The first node that differs, if the fault is a wrong value and the node was found.
    node: Divergence | None = None
    #: False until the search has ended.
    is_complete: bool = False
    #: Why the search found no node, if it found none.
    not_found: NotFound | None = None
    #: What the search does next, while it runs, and whether Stop or an interrupt ended it early.
    doing: str = ""
    stopped: bool = False

    @property
    def guilty_pass(self) -> str | None:
        if self.blame.guilty:
            return self.blame.guilty.name
        stage = self.trial.row.stage
        return None if stage in stages.NOT_PASSES else stage

    @property
    def blames_importer(self) -> bool | None:
        """Whether a model's importer is at fault. None if that is unknown, or it is no model."""
        return self.blame.is_importers

    @property
    def row(self) -> Row:
        return replace(self.trial.row, guilty_pass=self.guilty_pass)

    @property
    def diff(self) -> Diff | None:
        """What the guilty or suspect pass changed. None if it failed before changing anything."""
        shown = self.blame.shown
        return shown.diff if shown else None

    @property
    def vanished(self) -> bool:
        """Whether the failure disappeared when it was traced or observed."""
        search = self.node or self.not_found
        return self.blame.vanished or bool(search and search.vanished)

    @property
    def node_lines(self) -> list[str]:
        search = self.node or self.not_found
        return search.lines if search else []

    @property
    def lines(self) -> list[str]:
        ending = _STOPPED if self.stopped else self.doing and f"{self.doing}…"
        return [
            *filter(None, (self.blame.headline, *self.blame.evidence, *self.node_lines, ending))
        ]

    def dot(self) -> str:
        """Draw the program's graph, and mark the first node that differs."""
        diagram = Diagram(self.trial.program.scene())
        if self.node:
            diagram.mark(self.node.key, self.node.caption)
        return diagram.dot()

    def svg(self) -> str:
        return layout.svg(self.dot())

    def __str__(self) -> str:
        return "\n".join([*self.lines, *([f"\n{self.diff}"] if self.diff else [])])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        headline, *evidence = map(html.escape, self.lines)
        page = f"<p><b>{headline}</b><br>{'<br>'.join(evidence)}</p>"
        if self.node:
            page += self.svg()
        if self.diff:
            page += f"<pre>{html.escape(str(self.diff))}</pre>"
        return {"text/html": page, "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<{self.trial.program.name}: {self.lines[0]}>"


#: Is given all that a search knows, before each of its steps and at its end.
Report: TypeAlias = Callable[[Localisation], object]


def localise(
    program: Subject,
    target: TargetChoice = None,
    inputs: GivenInputs | None = None,
    *,
    progress: Report | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Localisation:
    """Find the guilty pass and the first wrong node. `options` are those of `kit.run`.

    `progress` is called with what is known so far. Setting `stop`, or an interrupt, returns that.
    """
    runner, trial = first_trial(program, target, inputs, stop, **options)
    latest = _unknown(trial)

    def report(found: Localisation) -> None:
        nonlocal latest
        latest = found
        if progress:
            progress(found)

    try:
        search(runner, trial, report)
    except (Stopped, KeyboardInterrupt):
        return replace(latest, doing="", stopped=True)
    return latest


def search(runner: Runner, trial: Trial, report: Report) -> None:
    """Look for both the guilty pass and the first wrong node."""
    report(replace(_unknown(trial), doing="Looking for the guilty pass"))
    found = guilty_pass(runner, trial, report=report)
    report(with_node(runner.uncached(), found, report))


def _unknown(trial: Trial) -> Localisation:
    return Localisation(trial, Blame(""), None)


def _ignore(found: Localisation) -> None:
    pass


def trial_of(
    runner: Runner, program: Subject, inputs: GivenInputs | None, target: Target, row: Row
) -> Trial:
    case, target = row.replay or (Case.of(program, inputs, runner.check_cancel), target)
    return Trial(case, target, row, runner.judged(case, target))


def guilty_pass(
    runner: Runner, trial: Trial, even_at_limits: bool = False, report: Report = _ignore
) -> Localisation:
    """Find the guilty pass. For a time or memory limit, do so only with `even_at_limits`."""
    if trial.build.schedule and not trial.program.driver:
        return _with_a_schedule(runner, trial, even_at_limits)
    if trial.program.traits.is_imported and has_wrong_node(trial):
        return _in_a_model(runner, trial, report)
    return _among_passes(runner, trial, even_at_limits)


def _in_a_model(runner: Runner, trial: Trial, report: Report) -> Localisation:
    """Find the node first. If it is wrong alone, the other builds need not have the whole model."""
    found = with_node(runner, _unknown(trial), report)
    report(replace(found, doing="Checking the module that the importer returns", is_complete=False))
    smallest = (found.node and found.node.alone) or trial
    importer = importer_blame(runner, smallest)
    if importer.is_importers:
        return replace(found, blame=importer)
    report(replace(found, blame=importer, doing="Looking for the guilty pass", is_complete=False))
    later = _among_passes(runner, smallest, even_at_limits=False)
    evidence = (*importer.evidence, *later.blame.evidence)
    blame = replace(later.blame, evidence=evidence, is_importers=importer.is_importers)
    return replace(found, blame=blame, trace=later.trace)


def _with_a_schedule(runner: Runner, trial: Trial, even_at_limits: bool) -> Localisation:
    """The runner has bisected the steps already, so this only traces them."""
    narrow = trial.narrowed(runner)
    if not narrow.row.needs_schedule:
        found = _among_passes(runner, narrow, even_at_limits)
        aside = ["The failure is also there without the schedule."] * (not narrow.build.schedule)
        evidence = (*found.blame.evidence, *aside)
        return replace(found, trial=trial, blame=replace(found.blame, evidence=evidence))
    is_slow = trial.row.verdict.is_at_a_limit and not even_at_limits
    trace = None if is_slow else trace_build(runner, trial.program, narrow.target)
    return Localisation(trial, schedule_blame(narrow.row, trace), trace)


def _among_passes(runner: Runner, trial: Trial, even_at_limits: bool) -> Localisation:
    row, target = trial.row, trial.target
    if trial.program.driver:
        headline = "Only the report's own script fails, so the passes cannot be bisected."
        return Localisation(trial, Blame(headline), None)
    if row.stage == stages.PARSE and (framework := trial.program.traits.framework):
        headline = f"TVM's {framework} importer fails, before any pass."
        return Localisation(trial, Blame(headline, is_importers=True), None)
    if row.stage == stages.PARSE:
        headline = "TVM fails while parsing the program and inferring its types, before any pass."
        return Localisation(trial, Blame(headline), None)
    if row.verdict.is_at_a_limit and not even_at_limits:
        headline = f"TVM reaches the time or memory limit {stage_phrase(row.stage)}."
        evidence = "No other build was tried, because each could take as much time or memory."
        return Localisation(trial, Blame(headline, (evidence,)), None)

    # The search repeats a build to see whether the failure is still there.
    attempt = partial(runner.uncached().attempt, trial.case, target)
    build, aside = target.tvm_build, []
    if build.own_names and not row.needs_own_pass:
        attributed, control = runner.attribution(trial.case, target).of(row, build)
        if control and not attributed.needs_own_pass:
            aside = [f"The failure is also there without {', '.join(build.own_names)}."]
            row, target = control.row, replace(target, build=control.build)
    trace = trace_build(runner, trial.program, target)
    blame = BlameSearch(row, trace, attempt).blame()
    return Localisation(trial, replace(blame, evidence=(*blame.evidence, *aside)), trace)


def has_wrong_node(trial: Trial) -> bool:
    # A node can differ only from the oracle, and a report's own script has no nodes to watch.
    has_none = trial.program.driver or trial.row.contradicts_only_the_user(trial.case)
    return trial.row.verdict is Verdict.MISMATCH and not has_none


def with_node(runner: Runner, found: Localisation, report: Report = _ignore) -> Localisation:
    if found.is_complete or not has_wrong_node(found.trial):
        return replace(found, is_complete=True)
    report(replace(found, doing="Looking for the first wrong node"))
    node = divergence(
        runner, found.trial, lambda doing, node: report(replace(found, node=node, doing=doing))
    )
    if isinstance(node, NotFound):
        return replace(found, not_found=node, is_complete=True)
    return replace(found, node=node, is_complete=True)


def with_guilty_passes(
    runner: Runner,
    rows: Iterable[Row],
    programs: Sequence[Subject],
    targets: Sequence[Target],
    inputs: GivenInputs | None,
) -> Iterator[Row]:
    """Fill in `guilty_pass` on each failing row that `stream` yields for these arguments."""
    for row in rows:
        if row.verdict.is_fault and not row.stepped_around:
            program, target = programs[row.position], targets[row.target_position]
            row = guilty_pass(runner, trial_of(runner, program, inputs, target, row)).row
        yield row
