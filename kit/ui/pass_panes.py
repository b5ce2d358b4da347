"""A trace as the pass viewer spells it, live and for a reader with no kernel."""

from collections.abc import Iterator
from html import escape
from typing import Any

from kit.draw.labels import shorten
from kit.errors import InputError
from kit.reproduce.passes.diffs import Diff, Hunk
from kit.reproduce.passes.record import Trace
from kit.reproduce.passes.steps import Step
from kit.runner.rows import duration

DIFF, MODULE, AST = "Diff", "IR", "AST"
#: More would be slow to lay out, so the rest come when they are asked for.
FIRST_LINES = 1500
_STILL_LINES, _STILL_WIDTH = 12, 120


def tabs(trace: Trace) -> list[tuple[str, str]]:
    own = [(DIFF, "What the chosen pass changed"), (MODULE, "The whole module after it")]
    if any(step.module and step.module.tree for step in trace.steps):
        own.append((AST, "That module as a tree of Relax nodes, with their structural types"))
    return [*own, *((title, "What TVM generated at the end") for title in trace.code)]


def format_step(step: Step) -> dict[str, Any]:
    return {
        "name": step.name,
        "within": step.within[0] if step.within else "",
        "help": " / ".join([*step.within, step.name]),
        "language": step.module.language if step.module else "",
        "tone": "failed" if step.failure else "changed" if step.changed else "same",
        "change": _change(step),
        "time": duration(step.ms),
    }


def pane(trace: Trace, number: int, tab: str, most_lines: int | None) -> dict[str, Any]:
    if tab in trace.code:
        return listing(trace.code[tab], most_lines)
    step = trace.steps[number]
    shown: dict[str, Any] = {}
    if step.failure:
        shown["failure"] = _failure(step)
        shown["note"] = step.before and f"This is the module that {step.name} was given."
    elif step.flaw:
        shown["failure"] = f"✗ ill-formed after {step.name}\n{step.flaw}"
    if tab == DIFF and step.diff is not None:
        diff = step.diff
        return shown | (hunks(diff, most_lines) if diff.hunks else {"note": _no_lines(step)})
    try:
        return shown | listing(trace.ast(number) if tab == AST else trace.ir(number), most_lines)
    except InputError as absence:
        return shown | {"note": str(absence)}


def still(trace: Trace) -> str:
    """HTML that needs no script or style: the passes that did something, with excerpts."""
    items = "".join(
        f"<details{' open' if step.failure else ''}><summary>{number} <b>{escape(step.name)}</b> "
        f"{' · '.join(filter(None, [_change(step), duration(step.ms)]))}</summary>"
        f"<pre>{escape(_excerpt(step))}</pre></details>"
        for number, step in enumerate(trace.steps)
        if step.failure or (number and step.changed)
    )
    return f"<div><p>{escape(trace.program.name)}: {escape(trace.summary)}</p>{items}</div>"


def _change(step: Step) -> str:
    if step.failure:
        return f"✗ {step.failure.verdict}"
    if step.flaw:
        return "✗ ill-formed"
    if step.diff and step.diff.hunks:
        return f"+{step.diff.count('+')} −{step.diff.count('-')}"
    return "" if not step.before else "changed" if step.changed else "same"


def _failure(step: Step) -> str:
    assert step.failure
    inner = "" if step.failure.stage == step.name else f", while it ran {step.failure.stage}"
    return f"✗ {step.failure.verdict} in {step.name}{inner}\n{step.failure.message}"


def _no_lines(step: Step) -> str:
    if step.changed:
        return f"{step.name} changed only what TVM does not print, such as a constant's data."
    return f"{step.name} changed nothing."


def listing(text: str, most_lines: int | None) -> dict[str, Any]:
    lines = text.splitlines(keepends=True)
    first = lines[:most_lines]
    return {"text": "".join(first), "more": len(lines) - len(first)}


def hunks(diff: Diff, most_lines: int | None) -> dict[str, Any]:
    total = sum(len(hunk.lines) for hunk in diff.hunks)
    count = min(total, most_lines or total)
    return {"hunks": list(_first(diff, count)), "more": total - count}


def _first(diff: Diff, count: int) -> Iterator[Hunk]:
    for function, lines in diff.hunks:
        if count > 0:
            yield Hunk(function, lines[:count])
        count -= len(lines)


def _excerpt(step: Step) -> str:
    text = _failure(step) if step.failure else str(step.diff or "") or _no_lines(step)
    lines = [shorten(line, _STILL_WIDTH) for line in text.splitlines()]
    rest = len(lines) - _STILL_LINES
    return "\n".join(lines[:_STILL_LINES] + [f"… and {rest} more lines"] * (rest > 0))
