"""The programs of one press of a Run button, and the rows that have arrived so far."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import pandas as pd

from kit.api import labelled_frame
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.generator.settings import Settings
from kit.runner.rows import Row, labels_of, variant_labels
from kit.runner.saved_table import Recipe, generated_recipe, saved_table, text_recipe
from kit.runner.speedups import baseline_label, compare
from kit.runner.target import Target
from kit.runner.targets import find_targets
from kit.ui.programs.controls import SIZE, SLIDERS
from kit.ui.programs.source import ProgramSource
from kit.ui.results.pair_results import PairResult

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
        self.is_running = True
        self._recipes: list[Recipe] = []

    @classmethod
    def seeds(cls, source: ProgramSource, targets: Sequence[Target], count: int) -> Self:
        seeds = _seeds(source, count)
        title = f"{_range_text(seeds)}, {source.describe_settings()}"
        return cls(title, source, targets, [{"seed": seed} for seed in seeds])

    @classmethod
    def sweep(
        cls, source: ProgramSource, targets: Sequence[Target], setting: str, count: int
    ) -> Self:
        seeds = _seeds(source, count)
        if setting in source.lacks:
            switch = "use only supported features"
            raise InputError(f"A ticked target lacks {setting}. To sweep it, untick “{switch}”.")
        title = f"sweep of {setting}, {_range_text(seeds)}, {source.describe_settings(setting)}"
        if setting == SIZE:  # Large inputs are slow to generate and to check.
            source = replace(source, settings=source.settings | {"input_sets": 1})
            title += ", one input set"
        pairs = product(SLIDERS[setting].sweep_values(), seeds)
        labels = [{setting: value, "seed": seed} for value, seed in pairs]
        return cls(title, source, targets, labels)

    @property
    def is_single(self) -> bool:
        return not self.labels[0]

    @property
    def cell_count(self) -> int:
        return len(self.labels) * len(self.targets)

    def repeats(self, other: Self) -> bool:
        is_alike = (self.labels, self.targets) == (other.labels, other.targets)
        return is_alike and self.base.is_same(other.base)

    def cells_of(self, position: int) -> range:
        """Return a program's cells, which are numbered by program and then by target."""
        return range(position * len(self.targets), (position + 1) * len(self.targets))

    def source(self, position: int) -> ProgramSource:
        """Return the program at this position. It is generated on demand, and is not kept."""
        if self.is_single:
            return self.base
        settings = self.base.settings | self.labels[position]
        return ProgramSource.generate(settings.pop("seed"), settings, self.base.lacks)

    def programs(self) -> Iterator[Program]:
        """Yield the programs to run, and note what a saved table needs to generate each again."""
        for source in map(self.source, range(len(self.labels))):
            if source.seed is not None:
                settings = Settings(**source.in_effect)
                self._recipes.append(generated_recipe(source.program, source.seed, settings))
            yield source.program

    def name(self, position: int) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.labels[position].items())

    def results(self) -> dict[int, PairResult]:
        """Return the results so far, by cell."""
        rows, results = list(self.rows), dict[int, PairResult]()
        for row in rows:
            cell = self.cells_of(row.position)[row.target_position]
            if row.stepped_around:
                results[cell] = PairResult(results[cell].asked, row)
            else:
                results[cell] = PairResult(row, is_open=self.is_running and row is rows[-1])
        return results

    def frame(self, baseline: int, rows: Sequence[Row]) -> pd.DataFrame:
        """Return these rows as a table, with speed-ups if the target at `baseline` has one."""
        frame, positions = labelled_frame(rows, self.labels), [row.target_position for row in rows]
        if len(self.targets) == 1 or baseline not in positions:
            return frame
        return compare(frame, variant_labels(frame)[positions.index(baseline)])

    def csv(self, baseline: int) -> str:
        rows = list(self.rows)
        recipes = self._recipes or [text_recipe(self.base.program)]
        return saved_table(self.frame(baseline, rows), [recipes[row.position] for row in rows])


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
