"""The sentence that says how a hunt stands, from what its store records."""

import os
import platform

from kit.hunter.records import Status
from kit.hunter.runs import HuntRun, RunPhase
from kit.ui.dashboard.store_watch import Contents
from kit.words import quantity

_SAVED = "The results so far are saved."


def status_of(contents: Contents, reduces: bool) -> str:
    """`reduces` says whether the hunt's plan includes reducing its findings."""
    if not (run := contents.run):
        return ""
    programs = contents.tally.programs
    reached = (
        f"{programs:,} of {run.count:,} programs" if run.count else quantity(programs, "program")
    )
    examining = f"confirming {'and reducing ' * reduces}{quantity(run.examining, 'finding')}"
    match run.phase_now:
        case RunPhase.NO_WORKERS:
            return "Waiting for the cluster to get a worker…"
        case RunPhase.STARTING if not programs:
            return "Running the first programs…"
        case RunPhase.STARTING | RunPhase.HUNTING:
            parts = [reached, *_time_left(run), *[examining] * bool(run.examining)]
            return f"Hunting: {' · '.join(parts)}"
        case RunPhase.EXAMINING:
            return f"Ran {quantity(programs, 'program')}, and is {examining}…"
        case RunPhase.STOPPED:
            return f"Stopped after {reached}. {_SAVED}"
        case RunPhase.FAILED:
            return f"Ended by an error after {reached}. {_SAVED}"
        case RunPhase.KILLED:
            return f"Interrupted after {reached}. {_SAVED}"
    if waiting := sum(finding.status is Status.WAITING for finding in contents.findings):
        return f"Done: {reached}, with {quantity(waiting, 'finding')} left to examine."
    if run.count and programs >= run.count:
        return f"Done: {quantity(programs, 'program')}. Raise the number of programs to continue."
    return f"Done: the time ran out after {reached}."


def place_of(run: HuntRun) -> str:
    """Say where a hunt runs that the dashboard did not start, and so cannot stop."""
    if (run.host, run.process) == (platform.node(), os.getpid()):
        return "Another cell of this notebook is running this hunt."
    return f"Process {run.process} on {run.host} is running this hunt."


def _time_left(run: HuntRun) -> list[str]:
    seconds = 60 * (run.minutes or 0) - (run.updated - run.started)
    if not 0 < seconds < float("inf"):
        return []
    return [f"{seconds:.0f} s left" if seconds < 100 else f"{seconds / 60:.0f} min left"]
