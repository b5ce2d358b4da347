"""What a short hunt finds with an empty catalogue, and how well it groups.

    python -m benchmarks.findings [--minutes 10] [--store FILE]

Each finding's program is then run with the catalogue, which names its real cause. One that the
catalogue does not name is listed with its program: it is a fault to add, or a false alarm.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import kit


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10, help="0 only reads the store")
    parser.add_argument("--store", type=Path, default=folder / "hunt.db")
    options = parser.parse_args()
    if options.minutes:
        kit.hunt(store=options.store, minutes=options.minutes, catalogue=False)
    hunt, groups = kit.Hunt(options.store), defaultdict(list)
    for finding in hunt.findings():
        known = kit.run(finding.program, [finding.target], timed=False).known.dropna()
        groups[known.iloc[0] if len(known) else None].append(finding)
    unnamed = groups.pop(None, [])
    for finding in unnamed:
        print(f"NOT NAMED: {finding!r}\n{finding.message[:300]}\n{finding.text}")
    for name, findings in groups.items():
        print(
            name, *(f"  {each.count:4} {each.status}: {each.cause}" for each in findings), sep="\n"
        )
    most = max(map(len, groups.values()), default=0)
    print(hunt.tally())
    print(f"{len(groups)} catalogued faults, at most {most} groups each; {len(unnamed)} not named")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
