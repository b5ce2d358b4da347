"""Writes docs/faults.md from the catalogue: `python -m docs.list_faults`."""

from itertools import product
from pathlib import Path

from kit.runner.faults.records import FaultKind, known_faults

PAGE = Path(__file__).with_name("faults.md")
INTRODUCTION = """\
<!-- Written by `python -m docs.list_faults`. Edit the catalogue instead. -->
# Known faults of TVM

The kit [names these faults in its rows](verdicts.md#known-faults) when it finds a fault's own
trigger and sees its own symptom, and steps around those that it can. A *missing feature* is
something that TVM does not implement and refuses with an error; every other entry is a bug.

Each name links to a minimal program. This writes a script for each, which needs only TVM and NumPy,
and exits with status 1 until the fault is fixed:

```sh
relay-lab faults --out scripts
```

*Seen on* lists the versions on which the program fails; a version that is not there may not have
been tried. *Hunt* marks the {hunted} faults that [hunts](hunting.md) have met, {wrong} of them
wrong results. "None found" means that a search of TVM's tracker gave no report, not that there is
none.
"""
HEADINGS = """\
| Fault | What goes wrong | Target | Seen on | Hunt | Report |
|---|---|---|---|---|---|
"""


def line_for(fault):
    program = f"../kit/runner/catalogue/{fault.name}/program.relay"
    cells = (
        f"[`{fault.name}`]({program})",
        fault.description
        + ("" if fault.workaround else " No step-around.")
        + "".join(f" Also called `{name}`." for name in fault.former_names),
        f"`{fault.target}`",
        ", ".join(fault.versions),
        "yes" * fault.hunted,
        f"[{fault.report.rpartition('/')[2]}]({fault.report})" if fault.report else "none found",
    )
    return f"| {' | '.join(cells)} |\n"


def page():
    faults = known_faults()
    hunted = [fault for fault in faults if fault.hunted]
    wrong = sum(fault.signature.verdicts[0] == "mismatch" for fault in hunted)
    text = INTRODUCTION.format(hunted=len(hunted), wrong=wrong)
    for kind, (language, on_relay) in product(
        FaultKind, {"Relax": False, "real Relay": True}.items()
    ):
        listed = (f for f in faults if (f.kind, f.target.startswith("relay-")) == (kind, on_relay))
        title = f"{kind.capitalize()}s on {language}"
        text += f"\n## {title}\n\n{HEADINGS}{''.join(map(line_for, listed))}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
