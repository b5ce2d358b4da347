"""Writes docs/faults.md from the catalogue: `python -m docs.list_faults`."""

from itertools import product
from pathlib import Path

from kit.runner.faults.records import FaultKind, known_faults

PAGE = Path(__file__).with_name("faults.md")
INTRODUCTION = """\
<!-- Written by `python -m docs.list_faults`. Edit the catalogue instead. -->
# Known faults of TVM

This is the kit's catalogue of problems in TVM. When a failure matches one of them, the kit
[names it in the row](verdicts.md#known-faults), and tries again with a workaround if there is one.
A *missing feature* is something that TVM does not implement and rejects with an error. Every other
entry is a bug. A fault in models lies in the importer unless it says otherwise, and has no
workaround.

{contents}

Each name links to a minimal program that shows the problem. This command exports a script for each,
which fails until the problem is fixed. It needs only TVM, NumPy and a model's own framework:

```sh
relay-lab faults --out scripts
```

- **Target** is a [target](targets.md) on which the minimal program fails. The file
  `fault.toml` beside the program has any options that it needs, such as a schedule's steps.
- **Seen on** lists the TVM versions on which it fails. Other versions may not have been tried.
- **Hunted** says whether a [hunt](hunting.md) has found it. Hunts have found {hunted} of these
  faults, including {wrong} that give wrong results.
- **Report** links to TVM's issue tracker. "None found" means that a search found no report, but
  one may still exist.
"""
IMPORTERS = {"torch": "PyTorch models", "onnx": "ONNX models"}
HEADINGS = """\
| Fault | What goes wrong | Target | Seen on | Hunted | Report |
|---|---|---|---|---|---|
"""


def line_for(fault):
    program = f"../kit/runner/catalogue/{fault.name}/{fault.program_path.name}"
    cells = (
        f"[`{fault.name}`]({program})",
        fault.description
        + ("" if fault.workaround or fault.importer else " The kit has no workaround.")
        + "".join(f" Its former name is `{name}`." for name in fault.former_names),
        f"`{fault.target}`",
        ", ".join(fault.versions),
        "yes" * fault.hunted,
        f"[{fault.report.rpartition('/')[2]}]({fault.report})" if fault.report else "none found",
    )
    return f"| {' | '.join(cells)} |\n"


def area_of(fault):
    if fault.importer:
        return IMPORTERS[fault.importer]
    if fault.trigger.hazard:
        return "schedules"
    return "Relay" if fault.target.startswith("relay-") else "Relax"


def page():
    faults = known_faults()
    hunted = [fault for fault in faults if fault.hunted]
    wrong = sum(fault.signature.verdicts[0] == "mismatch" for fault in hunted)
    sections = {
        f"{kind.capitalize()}s in {area}": [
            fault for fault in faults if (fault.kind, area_of(fault)) == (kind, area)
        ]
        for kind, area in product(FaultKind, ("Relax", "schedules", *IMPORTERS.values(), "Relay"))
    }
    sections = {title: listed for title, listed in sections.items() if listed}
    contents = "\n".join(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    text = INTRODUCTION.format(contents=contents, hunted=len(hunted), wrong=wrong)
    for title, listed in sections.items():
        text += f"\n## {title}\n\n{HEADINGS}{''.join(map(line_for, listed))}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
