"""Speed-ups over a baseline, and whether they can be told from noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kit.errors import InputError
from kit.runner.rows import COLUMNS, labels_of, variant_labels, variants_in
from kit.runner.target import Variant
from kit.semantics.verdict import Verdict
from kit.upstream.releases import release_of

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_COLUMNS = ["baseline", "speedup", "within_noise"]
_NEEDED = (
    *("program", "target", "tvm", "options", "verdict", "stepped_around"),
    *("timing", "run_ms", "run_spread_ms", "repeats"),
)
#: A median's 95% interval is ±1.57 IQR / √n (the notch of a box plot). A spread is half an IQR.
_NOTCH = 2 * 1.57
#: Repeats within one process cannot show how two builds of the same code differ.
_SMALLEST_RATIO = 1.10


def compare(table: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return the table with `speedup`: the baseline's time for the program over the row's time.

    `baseline` is a target's name, or a label such as "llvm @0.25". `within_noise` is true where
    the two medians' 95% intervals overlap, or the medians are within 10% of each other. Wrong,
    emulated and untimed runs have no speed-up.
    """
    import pandas as pd

    if missing := [name for name in _NEEDED if name not in table.columns]:
        raise InputError(f"kit.compare takes a table from kit.run; this one has no {missing[0]}.")
    rows = table.drop(columns=COMPARISON_COLUMNS, errors="ignore").reset_index(drop=True)
    labels = variant_labels(rows)
    chosen = baseline_label(variants_in(rows), baseline)
    programs = _programs(rows, labels)
    usable = rows.verdict.isin([Verdict.OK, Verdict.INCONCLUSIVE]) & (rows.timing == "native")
    notch = _NOTCH * rows.run_spread_ms / rows.repeats.astype("float64") ** 0.5
    own = pd.DataFrame({"ms": rows.run_ms, "notch": notch}).where(usable)
    is_base = usable & (labels == chosen)
    base = own[is_base].set_axis(programs[is_base]).reindex(programs).reset_index(drop=True)
    speedup = base.ms / own.ms
    overlapping = (base.ms - own.ms).abs() <= base.notch + own.notch
    noise = overlapping | speedup.between(1 / _SMALLEST_RATIO, _SMALLEST_RATIO)
    noise = noise.astype("boolean").mask(speedup.isna())
    return rows.assign(baseline=chosen, speedup=speedup, within_noise=noise).set_axis(table.index)


def baseline_label(variants: Sequence[Variant], baseline: str) -> str:
    """Return the label of the chosen variant. A bare name means that target's first variant."""
    labels = labels_of(variants)
    names = [name for name, _, _ in variants]
    with_releases = [f"{name}@{release_of(tvm or '')}" for name, _, tvm in variants]
    for candidates in (labels, with_releases, names):
        for candidate, label in zip(candidates, labels, strict=True):
            if candidate.replace(" ", "") == str(baseline).replace(" ", ""):
                return label
    choices = ", ".join(map(repr, dict.fromkeys(labels)))
    raise InputError(f"The baseline {baseline!r} is not among the targets: {choices}.")


def _programs(rows: pd.DataFrame, labels: pd.Series[str]) -> pd.Series[int]:
    """Number the programs. Two programs with the same name are told apart by their order."""
    keys = ["program", *(name for name in rows.columns if name not in COLUMNS)]
    named = rows[keys].astype(str).groupby(keys, dropna=False).ngroup()
    turn = (~rows.stepped_around).groupby([named, labels]).cumsum()
    return named.groupby([named, turn]).ngroup()
