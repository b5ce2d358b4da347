"""Speed-ups over a baseline, and whether they can be told from noise."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from kit.errors import InputError
from kit.runner.rows import COLUMNS, labels_of, variant_labels, variants_in
from kit.runner.target import Variant
from kit.semantics.verdict import Verdict
from kit.upstream.releases import release_of

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_COLUMNS = ["baseline", "speedup", "within_noise", "claim"]
_NEEDED = (
    *("program", "target", "tvm", "options", "verdict", "stepped_around"),
    *("timing", "run_ms", "run_spread_ms", "repeats"),
)
#: A median's 95% interval is ±1.57 IQR / √n (the notch of a box plot). A spread is half an IQR.
_NOTCH = 2 * 1.57
#: Repeats within one process cannot show how two builds of the same code differ.
_SMALLEST_RATIO = 1.10
#: Builds that were not timed in turns may also have met different speeds of the machine.
_SMALLEST_RATIO_APART = 2.0


class Claim(StrEnum):
    """What can be said of a row's time, compared with the baseline's."""

    BASELINE = "baseline"
    FASTER = "faster"
    SLOWER = "slower"
    WITHIN_NOISE = "within noise"
    BUSY = "machine busy"


def compare(table: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return the table with `speedup`: the baseline's time for the program over the row's time.

    `baseline` is a target's name, or a label such as "llvm @0.25". `within_noise` is true where
    the two medians' 95% intervals overlap, or the medians are within 10% of each other. There is
    no speed-up for a wrong, emulated or untimed run, or if the machine was busy during either
    timing. `claim` gives the outcome in words.
    """
    import pandas as pd

    if missing := [name for name in _NEEDED if name not in table.columns]:
        raise InputError(f"kit.compare takes a table from kit.run; this one has no {missing[0]}.")
    rows = table.drop(columns=COMPARISON_COLUMNS, errors="ignore").reset_index(drop=True)
    labels = variant_labels(rows)
    chosen = baseline_label(variants_in(rows), baseline)
    programs = program_numbers(rows)
    usable = rows.verdict.isin([Verdict.OK, Verdict.INCONCLUSIVE]) & (rows.timing == "native")
    notch = _NOTCH * rows.run_spread_ms / rows.repeats.astype("float64") ** 0.5
    groups = rows.reindex(columns=["timing_group"]).timing_group.factorize()[0]
    facts = {"ms": rows.run_ms, "notch": notch, "busy": was_busy(rows), "group": groups}
    own = pd.DataFrame(facts, dtype="float64").where(usable)
    is_base = usable & (labels == chosen)
    base = own[is_base].set_axis(programs[is_base]).reindex(programs).reset_index(drop=True)
    speedup = base.ms / own.ms
    smallest = np.where(base.group == own.group, _SMALLEST_RATIO, _SMALLEST_RATIO_APART)
    overlapping = (base.ms - own.ms).abs() <= base.notch + own.notch
    noise = overlapping | speedup.between(1 / smallest, smallest)
    busy = (base.busy + own.busy > 0) & ~is_base
    claims = {
        None: speedup.isna(),
        Claim.BASELINE.value: is_base,
        Claim.BUSY.value: busy,
        Claim.WITHIN_NOISE.value: noise,
        Claim.FASTER.value: speedup > 1,
        Claim.SLOWER.value: speedup < 1,
    }
    claim = np.select(list(claims.values()), np.array(list(claims), object), None)  # type: ignore
    speedup = speedup.mask(busy)
    noise = noise.astype("boolean").mask(speedup.isna())
    compared = rows.assign(baseline=chosen, speedup=speedup, within_noise=noise, claim=claim)
    return compared.set_axis(table.index)


def claim_text(claim: str | None, speedup: float | None) -> str:
    """Return a row's `claim` with its figure, as in "1.52× faster"."""
    if claim == Claim.WITHIN_NOISE:
        return f"{speedup:.2f}×, {claim}"
    if speedup and claim in (Claim.FASTER, Claim.SLOWER):
        return f"{max(speedup, 1 / speedup):.2f}× {claim}"
    return claim if isinstance(claim, str) else ""


def was_busy(rows: pd.DataFrame) -> pd.Series[bool]:
    """Return the `busy` column, with False wherever the table does not say."""
    return rows.reindex(columns=["busy"]).busy.astype("boolean").fillna(False).astype(bool)


def label_columns(rows: pd.DataFrame) -> list[str]:
    """Return the columns that help to identify a program, such as its seed and a swept setting."""
    return [name for name in rows.columns if name not in (*COLUMNS, *COMPARISON_COLUMNS)]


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


def program_numbers(rows: pd.DataFrame) -> pd.Series[int]:
    """Number the programs. Two programs with the same name are told apart by their order."""
    keys, labels = ["program", *label_columns(rows)], variant_labels(rows)
    named = rows[keys].astype(str).groupby(keys, dropna=False).ngroup()
    # In a sorted table, a row with a workaround may come before the row that it belongs to.
    turn = (~rows.stepped_around).groupby([named, labels]).cumsum().clip(lower=1)
    return named.groupby([named, turn]).ngroup()
