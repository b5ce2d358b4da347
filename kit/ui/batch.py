"""The programs of one press of a Run button, and the rows that have arrived so far."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import pandas as pd

from kit.api import labelled_frame
from kit.errors import InputError
from kit.runner.rows import Row, labels_of, variant_labels
from kit.runner.speedups import baseline_label, compare
from kit.runner.target import Target
from kit.runner.targets import find_targets
from kit.ui.controls import SIZE, SLIDERS
from kit.ui.source import ProgramSource, keywords

_MAX_SEEDS = 1000


class Batch:
    def __init__(
        self,
        title: str,
        base: ProgramSource,
        targets: Sequence[Target],
        labels: Sequence[dict[str, Any]] = ({},),
    ) -> None:
        self.title = title
        self.base = base
        self.targets = find_targets(targets)
        #: For each program, the seed and settings that replace `base`'s. They become columns.
        self.labels = labels
        self.rows: list[Row] = []

    @classmethod
    def seeds(cls, source: ProgramSource, targets: Sequence[Target], count: int) -> Self:
        seeds = _seeds(source, count)
        title = ", ".join([_range_text(seeds), *keywords(source.in_effect)])
        return cls(title, source, targets, [{"seed": seed} for seed in seeds])

    @classmethod
    def sweep(
        cls, source: ProgramSource, targets: Sequence[Target], setting: str, count: int
    ) -> Self:
        seeds = _seeds(source, count)
        if setting in source.lacks:
            switch = "use only supported features"
            raise InputError(f"A ticked target lacks {setting}. To sweep it, untick “{switch}”.")
        if setting == SIZE:  # Large inputs are slow to generate and to check.
            source = replace(source, settings=source.settings | {"input_sets": 1})
        fixed = {name: value for name, value in source.in_effect.items() if name != setting}
        title = ", ".join([f"sweep of {setting}", _range_text(seeds), *keywords(fixed)])
        pairs = product(SLIDERS[setting].sweep_values(), seeds)
        labels = [{setting: value, "seed": seed} for value, seed in pairs]
        return cls(title, source, targets, labels)

    @property
    def is_single(self) -> bool:
        return not self.labels[0]

    def source(self, position: int) -> ProgramSource:
        """Return the program at this position. It is generated on demand, and is not kept."""
        if self.is_single:
            return self.base
        settings = self.base.settings | self.labels[position]
        return ProgramSource.generate(settings.pop("seed"), settings, self.base.lacks)

    def frame(self, baseline: int) -> pd.DataFrame:
        """Return the table so far, with speed-ups once the target at `baseline` has a row."""
        rows = list(self.rows)
        frame, positions = labelled_frame(rows, self.labels), [row.target_position for row in rows]
        if len(self.targets) == 1 or baseline not in positions:
            return frame
        return compare(frame, variant_labels(frame)[positions.index(baseline)])


def find_baseline(targets: Sequence[Target], baseline: str) -> int | None:
    """Return the position of the target that has this name, or a label such as "llvm @0.25"."""
    variants = [target.variant for target in targets]
    try:
        return labels_of(variants).index(baseline_label(variants, baseline))
    except InputError:
        return None


def _seeds(source: ProgramSource, count: int) -> range:
    if source.seed is None:
        raise InputError("This program was not generated, so it has no seed. Choose a preset.")
    if not isinstance(count, int) or not 1 <= count <= _MAX_SEEDS:
        raise InputError(f"The number of seeds must be from 1 to {_MAX_SEEDS}, not {count}.")
    return range(source.seed, source.seed + count)


def _range_text(seeds: range) -> str:
    return f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
