"""Formatting of findings for the dashboard.

A cell is a list of parts. Each part has a `text`, and may have a `tone`, a `meaning` or a `link`.
"""

from typing import Any

from kit.hunter.findings import Finding
from kit.hunter.records import Status
from kit.hunter.sources import GENERATED
from kit.runner.faults.records import KnownFault, known_faults
from kit.semantics.verdict import Verdict
from kit.ui.base.highlight import PYTHON, RELAY, highlight
from kit.ui.base.verdicts import format_verdict
from kit.ui.programs.source import keywords
from kit.upstream.releases import release_of

COLUMNS = [
    ["#", "Findings are numbered in the order of their discovery"],
    ["status", "Whether the failure recurs in a fresh process"],
    ["verdict", "Hover over a verdict to see its meaning"],
    ["cause", "What the grouped failures have in common. Click a row for details"],
    ["count", "How many programs failed in this way"],
    ["nodes", "The size of the smallest program that fails in this way"],
    ["versions", "The smallest program's verdict on each installed TVM"],
    ["known fault", "The matching known fault, with a link to its TVM issue if it has one"],
    ["shortcut", "Whether this build used non-default settings to compile faster"],
]
_STATUSES = {
    Status.CONFIRMED: "Failed on every retry with TVM's default settings, and so did repro.py",
    Status.FLAKY: "Failed on only some of the retries",
    Status.SHORTCUT_ONLY: "Does not fail with TVM's default settings",
    Status.NOT_REPRODUCED: "Did not fail again in a fresh process",
    Status.KIT_BUG: "Relay Lab itself failed on this finding, which says nothing about TVM",
    Status.WAITING: "This finding has not been confirmed or reduced yet",
    Status.KNOWN: "A known fault. The hunt counts it, and saves its time for new ones",
}
_UNREPORTED = "No matching issue was found in TVM's tracker."
_FILES = {
    "repro.py": "A script that runs without Relay Lab, and fails until the bug is fixed",
    "test_repro.py": "The same check as a test for pytest, to commit with the fix",
    "report.md": "A bug report, which includes the script",
}
_LANGUAGES = {GENERATED: RELAY, "torch": PYTHON}


def row_of(finding: Finding) -> dict[str, Any]:
    fault, shortcut = _known_fault(finding), finding.spec.shortcut
    cause = _described(fault) if fault else finding.cause
    cells = {
        "number": [{"text": str(finding.number)}],
        "status": [{"text": finding.status.value, "meaning": _STATUSES[finding.status]}],
        "verdict": [format_verdict(Verdict(finding.verdict))] if _has_verdict(finding) else [],
        "cause": [{"text": cause, "meaning": cause}],
        "count": [{"text": f"{finding.count:,}"}],
        "nodes": [{"text": str(finding.nodes)}],
        "versions": [_on_version(*pair) for pair in finding.versions.items()]
        or [{"text": _short(finding.spec.tvm_label), "meaning": "The only version tried"}],
        "known": _known(finding.known, fault),
        "shortcut": [{"text": "yes" if shortcut else "no", "meaning": shortcut}],
    }
    return {"number": finding.number, "cells": cells}


def _facts(finding: Finding) -> list[str]:
    spec, fault = finding.spec, _known_fault(finding)
    options = {
        name: ",".join(value) if isinstance(value, tuple) else value
        for name, value in spec.overrides.items()
    }
    facts = [
        fault and _described(fault),
        fault and (fault.report or _UNREPORTED),
        finding.operators and f"Seen in samples of {', '.join(finding.operators)}.",
        options and ", ".join(keywords(options)),
        spec.workarounds and f"Built with workarounds for {', '.join(spec.workarounds)}.",
        spec.shortcut and f"Built with a compile-time shortcut: {spec.shortcut}.",
    ]
    return [str(fact) for fact in facts if fact]


def _heading(finding: Finding) -> str:
    spec, stage = finding.spec, f" in {finding.stage}" if finding.stage else ""
    failure = f"{finding.verdict}{stage}" if _has_verdict(finding) else "a bug in Relay Lab"
    return f"Finding {finding.number}: {failure}, with {spec.base} on TVM {spec.tvm_label}"


def details_of(finding: Finding) -> dict[str, Any]:
    status = f"{_STATUSES[finding.status]}. First seen at seed {finding.seed}."
    texts = {"program": finding.text} | {name: finding.files.get(name, "") for name in _FILES}
    # The files in a folder are those of an own pass.
    texts |= {name.partition("/")[2]: text for name, text in finding.files.items() if "/" in name}
    languages = {"program": _LANGUAGES.get(finding.source, "text"), "report.md": "markdown"}
    return {
        "number": finding.number,
        "heading": _heading(finding),
        "opens_in": "explorer" if finding.source == GENERATED else "reproducer",
        "sources": [
            [name, highlight(text, languages.get(name, PYTHON))]
            for name, text in texts.items()
            if text
        ],
        "message": finding.message,
        "facts": [*_facts(finding), status],
        "files": [[name, help_, finding.files.get(name)] for name, help_ in _FILES.items()],
    }


def search_text(finding: Finding) -> str:
    """Return the text that a search looks in: the finding's row and its details."""
    cells = [part["text"] for cell in row_of(finding)["cells"].values() for part in cell]
    texts = [finding.cause, _heading(finding), *_facts(finding), *cells]
    return "\n".join([*texts, finding.message, finding.text]).casefold()


def _has_verdict(finding: Finding) -> bool:
    return finding.status is not Status.KIT_BUG


def _known_fault(finding: Finding) -> KnownFault | None:
    return next((fault for fault in known_faults() if fault.name == finding.known), None)


def _described(fault: KnownFault) -> str:
    return fault.description.replace("`", "")


def _known(name: str | None, fault: KnownFault | None) -> list[dict[str, Any]]:
    if fault and fault.report:
        return [{"text": name, "meaning": "Open the issue in TVM's tracker", "link": fault.report}]
    return [{"text": name, "meaning": fault and _UNREPORTED}] if name else []


def _short(label: str) -> str:
    """Shorten a TVM's label, which is a version and, for a user's own build, a name."""
    return release_of(label.split()[0]) + " (own)" * (" " in label)


def _on_version(version: str, outcome: str) -> dict[str, str]:
    """Format one version's outcome. A failure in another stage counts as inconclusive."""
    is_verdict = outcome in list(Verdict)
    cell = format_verdict(Verdict(outcome) if is_verdict else Verdict.INCONCLUSIVE)
    sign = cell["text"].split()[0]
    return cell | {"text": f"{sign} {_short(version)}", "meaning": f"{version}: {outcome}"}
