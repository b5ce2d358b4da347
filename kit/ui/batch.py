"""One press of a Run button: its programs, and the rows that have come so far."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import pandas as pd

from kit.errors import InputError
from kit.runner.rows import Row, labels_of, to_frame, variant_labels
from kit.runner.session import stream
from kit.runner.speedups import baseline_label, compare
from kit.runner.target import Target, Variant
from kit.runner.targets import find_targets
from kit.ui.controls import SIZE, SLIDERS
from kit.ui.source import ProgramSource, keywords

_MOST_SEEDS = 1000


@dataclass(frozen=True)
class BatchItem:
    """One program of a batch. It is generated when needed, and not kept."""

    source: Callable[[], ProgramSource]
    #: The table's extra columns, such as the seed.
    labels: dict[str, Any] = field(default_factory=dict)


class Batch:
    def __init__(self, title: str, trials: list[BatchItem], targets: Sequence[Target]) -> None:
        self.title = title
        self.trials = trials
        self.targets = find_targets(targets)
        self.rows: list[Row] = []
        #: For each row, its place in `targets`.
        self.places: list[int] = []
        self.done = 0
        self.stop = threading.Event()

    @classmethod
    def single(cls, source: ProgramSource, targets: Sequence[Target]) -> Batch:
        return cls(str(source), [BatchItem(lambda: source)], targets)

    @classmethod
    def seeds(cls, source: ProgramSource, targets: Sequence[Target], count: int) -> Batch:
        seeds = _seeds(source, count)
        title = ", ".join([_range_text(seeds), *keywords(source.in_effect)])
        return cls(title, [_generated(source, seed) for seed in seeds], targets)

    @classmethod
    def sweep(
        cls, source: ProgramSource, targets: Sequence[Target], setting: str, count: int
    ) -> Batch:
        seeds = _seeds(source, count)
        if setting in source.lacks:
            switch = "generate only what they support"
            raise InputError(f"A ticked target lacks {setting}. To sweep it, untick “{switch}”.")
        if setting == SIZE:  # Large inputs are slow to make and to judge.
            source = replace(source, settings=source.settings | {"input_sets": 1})
        fixed = {name: value for name, value in source.in_effect.items() if name != setting}
        title = ", ".join([f"sweep of {setting}", _range_text(seeds), *keywords(fixed)])
        pairs = product(SLIDERS[setting].sweep_values(), seeds)
        return cls(title, [_generated(source, seed, **{setting: v}) for v, seed in pairs], targets)

    @property
    def labels(self) -> list[str]:
        return list(self.trials[0].labels)

    @property
    def total(self) -> int:
        return len(self.trials) * len(self.targets)

    def run(self, on_row: Callable[[], None]) -> None:
        programs = (trial.source().program for trial in self.trials)
        for row in stream(programs, self.targets, stop=self.stop):
            self.done += not row.stepped_around
            self.places.append(row.target_position)
            self.rows.append(row)
            on_row()

    def frame(self) -> pd.DataFrame:
        """As `kit.run`, `kit.run_seeds` or `kit.sweep` would give."""
        rows = list(self.rows)
        labels = pd.DataFrame(
            [self.trials[row.position].labels for row in rows], columns=self.labels
        )
        return pd.concat([labels, to_frame(rows)], axis="columns")

    def compared(self, baseline: int) -> pd.DataFrame:
        """As `kit.compare` would give, once the target in that place has a row."""
        frame = self.frame()
        if baseline not in self.places[: len(frame)]:
            return frame
        return compare(frame, variant_labels(frame)[self.places.index(baseline)])


def variants_of(targets: Sequence[Target]) -> list[Variant]:
    """As their rows will have them."""
    return [
        (each.name, each.options_text, each.environment.version if each.build else None)
        for each in targets
    ]


def find_baseline(targets: Sequence[Target], baseline: str) -> int | None:
    """The place of the target that a name or a label such as "llvm @0.25" stands for."""
    variants = variants_of(targets)
    try:
        return labels_of(variants).index(baseline_label(variants, baseline))
    except InputError:
        return None


def _generated(source: ProgramSource, seed: int, **changed: float) -> BatchItem:
    settings = source.settings | changed
    return BatchItem(
        lambda: ProgramSource.generate(seed, settings, source.lacks), changed | {"seed": seed}
    )


def _seeds(source: ProgramSource, count: int) -> range:
    if source.seed is None:
        raise InputError(
            "This program was not generated, so it has no seeds. Choose a preset first."
        )
    if not isinstance(count, int) or not 1 <= count <= _MOST_SEEDS:
        raise InputError(f"The number of seeds must be from 1 to {_MOST_SEEDS}, not {count}.")
    return range(source.seed, source.seed + count)


def _range_text(seeds: range) -> str:
    return f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
