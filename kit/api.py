"""The functions that notebooks call. The widgets and the command call the same ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from kit.errors import InputError
from kit.generator.assemble import assemble
from kit.generator.choices import Policy
from kit.generator.policy import RandomPolicy
from kit.generator.settings import Settings, whole_number
from kit.program import Program
from kit.runner.options import OPTIONS
from kit.runner.rows import to_frame
from kit.runner.session import stream
from kit.runner.targets import TargetLike
from kit.semantics.inputs import GivenInputs

if TYPE_CHECKING:
    import pandas as pd

Targets: TypeAlias = TargetLike | Sequence[TargetLike]

DEFAULT_TARGETS = ("llvm",)
RUN_OPTIONS = ("time_limit", "memory_limit_mb", "timed", "tvm", *OPTIONS)
SEEDS = range(2**63 - 1)


def generate(
    seed: int = 0, *, policy: Callable[[int, Settings], Policy] = RandomPolicy, **settings: Any
) -> Program:
    """A random well-typed program, with inputs on which it is defined.

    `settings` are the fields of `kit.Settings`. `policy(seed, settings)` makes every choice.
    """
    seed = whole_number("seed", seed, SEEDS)
    checked = Settings.from_keywords(settings)
    generated = assemble(checked, policy(seed, checked))
    return Program.from_module(generated.module, generated.input_sets, f"seed-{seed}")


def parse(text: str, name: str = "<text>") -> Program:
    """Read and check Relay text."""
    return Program.from_text(text.removeprefix("\ufeff"), name)


def load(path: str | PathLike[str]) -> Program:
    """Read and check a file of Relay text."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return parse(text, str(path))


def run(
    programs: Program | Iterable[Program],
    targets: Targets = DEFAULT_TARGETS,
    inputs: GivenInputs | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each program and target, and one more wherever a known fault is stepped around."""
    chosen: list[Any] = list(programs) if isinstance(programs, Iterable) else [programs]
    if not all(isinstance(each, Program) for each in chosen):
        raise InputError("kit.run takes programs from kit.generate, kit.load or kit.parse")
    return to_frame(stream(chosen, targets, inputs=inputs, **options))


def run_seeds(
    seeds: int | Iterable[int], targets: Targets = DEFAULT_TARGETS, **keywords: Any
) -> pd.DataFrame:
    """Run the program of each seed; a number means that many seeds, from 0.

    `keywords` are the generator's settings and the options of `kit.run`.
    """
    return _run_each([{"seed": seed} for seed in _seeds(seeds)], targets, keywords)


def sweep(
    setting: str,
    values: Iterable[Any],
    seeds: int | Iterable[int] = 5,
    targets: Targets = DEFAULT_TARGETS,
    **keywords: Any,
) -> pd.DataFrame:
    """As `run_seeds`, for each value of one setting."""
    pairs = product(values, _seeds(seeds))
    return _run_each([{setting: value, "seed": seed} for value, seed in pairs], targets, keywords)


def _run_each(
    labels: list[dict[str, Any]], targets: Targets, keywords: dict[str, Any]
) -> pd.DataFrame:
    """Each of `labels` holds the arguments that single out one program, which become columns."""
    import pandas as pd

    options = {name: keywords.pop(name) for name in RUN_OPTIONS if name in keywords}
    programs = (generate(**keywords | each) for each in labels)
    rows = list(stream(programs, targets, **options))
    columns = pd.DataFrame([labels[row.position] for row in rows])
    return pd.concat([columns, to_frame(rows)], axis="columns")


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    return list(
        seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, SEEDS))
    )
