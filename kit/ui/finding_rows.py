"""Findings as the dashboard spells them.

A cell is a list of parts. Each has a `text`, and may have a `tone`, a `meaning` or a `link`.
"""

from typing import Any

from kit.hunter.findings import Finding
from kit.hunter.records import Status
from kit.runner.faults.records import KnownFault, known_faults
from kit.semantics.verdict import Verdict
from kit.ui.source import keywords
from kit.ui.table import format_verdict
from kit.upstream.releases import release_of

COLUMNS = [
    ["#", "In the order in which they were first seen"],
    ["status", "What came of trying it again in a fresh worker"],
    ["verdict", "Point at a verdict for its meaning"],
    ["cause", "What its failures share. Click a row for its program and message"],
    ["count", "How many programs met it"],
    ["nodes", "The size of the smallest program that is known to show it"],
    ["versions", "That program's verdict on each TVM that was installed"],
    ["known fault", "Its name in the catalogue, and its page in TVM's tracker"],
    ["shortcut", "Whether the failure on show was built with a shortcut"],
]
_STATUSES = {
    Status.CONFIRMED: "It failed each time in a fresh worker, with no shortcut, as did repro.py",
    Status.FLAKY: "It failed only some of the times that it was tried",
    Status.SHORTCUT_ONLY: "It does not fail with TVM's default settings",
    Status.NOT_REPRODUCED: "It did not fail again in a fresh worker",
    Status.KIT_BUG: "Relay Lab failed while examining it. That is no verdict on TVM",
    Status.WAITING: "It has not been confirmed or reduced yet",
}
_UNREPORTED = "No report of it was found in TVM's tracker."
_FILES = {
    "repro.py": "A script that needs only TVM and NumPy, and fails while the fault stands",
    "report.md": "What to post on TVM's tracker, with the script in it",
}


def row_of(finding: Finding) -> dict[str, Any]:
    fault, shortcut = _known_fault(finding), finding.spec.shortcut
    cause = _described(fault) if fault else finding.cause
    cells = {
        "number": [{"text": str(finding.number)}],
        "status": [{"text": finding.status.value, "meaning": _STATUSES[finding.status]}],
        "verdict": [format_verdict(Verdict(finding.verdict))] if _is_judged(finding) else [],
        "cause": [{"text": cause, "meaning": cause}],
        "count": [{"text": f"{finding.count:,}"}],
        "nodes": [{"text": str(finding.nodes)}],
        "versions": [_on_version(*each) for each in finding.versions.items()]
        or [{"text": _short(finding.spec.tvm_label), "meaning": "Tried on no other"}],
        "known": _known(finding.known, fault),
        "shortcut": [{"text": "yes" if shortcut else "no", "meaning": shortcut}],
    }
    return {"number": finding.number, "cells": cells}


def details_of(finding: Finding) -> dict[str, Any]:
    spec, fault = finding.spec, _known_fault(finding)
    options = {
        name: ",".join(x) if isinstance(x, tuple) else x for name, x in spec.overrides.items()
    }
    facts = [
        fault and _described(fault),
        fault and (fault.report or _UNREPORTED),
        options and ", ".join(keywords(options)),
        spec.workarounds and f"With step-arounds for {', '.join(spec.workarounds)}.",
        spec.shortcut and f"With a shortcut: {spec.shortcut}.",
        f"{_STATUSES[finding.status]}. First seen at seed {finding.seed}.",
    ]
    stage = f" in {finding.stage}" if finding.stage else ""
    failure = f"{finding.verdict}{stage}" if _is_judged(finding) else "a bug in Relay Lab"
    return {
        "number": finding.number,
        "heading": f"Finding {finding.number}: {failure}, with {spec.base} on TVM {spec.tvm_label}",
        "program": finding.text,
        "message": finding.message,
        "facts": list(filter(None, facts)),
        "files": [[name, help_, finding.files.get(name)] for name, help_ in _FILES.items()],
    }


def searched(finding: Finding) -> str:
    """Its row and its details, in which a search looks."""
    details = details_of(finding)
    cells = [part["text"] for cell in row_of(finding)["cells"].values() for part in cell]
    texts = [finding.cause, details["heading"], *details["facts"][:-1], *cells]
    return "\n".join([*texts, finding.message, finding.text]).casefold()


def _is_judged(finding: Finding) -> bool:
    return finding.status is not Status.KIT_BUG


def _known_fault(finding: Finding) -> KnownFault | None:
    return next((fault for fault in known_faults() if fault.name == finding.known), None)


def _described(fault: KnownFault) -> str:
    return fault.description.replace("`", "")


def _known(name: str | None, fault: KnownFault | None) -> list[dict[str, Any]]:
    if fault and fault.report:
        return [{"text": name, "meaning": "Its report in TVM's tracker", "link": fault.report}]
    return [{"text": name, "meaning": fault and _UNREPORTED}] if name else []


def _short(label: str) -> str:
    """A release's label is one word, and that of a user's own build goes on with its name."""
    return release_of(label.split()[0]) + " (own)" * (" " in label)


def _on_version(version: str, outcome: str) -> dict[str, str]:
    """A failure in another stage is no sign that this fault is there."""
    is_verdict = outcome in list(Verdict)
    spelt = format_verdict(Verdict(outcome) if is_verdict else Verdict.INCONCLUSIVE)
    sign = spelt["text"].split()[0]
    return spelt | {"text": f"{sign} {_short(version)}", "meaning": f"{version}: {outcome}"}
