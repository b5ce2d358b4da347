"""The functions that notebooks call. The widgets and the command call the same ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from kit import intake
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.generator.choices import Policy
from kit.generator.policy import RandomPolicy
from kit.generator.settings import SEEDS, Settings, whole_number
from kit.ir import nodes as n
from kit.ir.types import TensorType, walk_type
from kit.runner.options import OPTIONS
from kit.runner.rows import Row, to_frame
from kit.runner.session import stream
from kit.runner.targets import TargetLike, described_targets, list_targets
from kit.semantics.expected import GivenOutputs
from kit.semantics.inputs import GivenInputs
from kit.workers.environment import Environment
from kit.workers.tvms import TvmName, add_environment

if TYPE_CHECKING:
    import pandas as pd

Targets: TypeAlias = TargetLike | Sequence[TargetLike]

RUN_OPTIONS = ("time_limit", "memory_limit_mb", "timed", "repeats", "tvm", *OPTIONS)
SCALES = (1, 16, 256, 4096, 65536)

#: What the last batch that ended early had given.
_unfinished: list[pd.DataFrame] = []


def generate(
    seed: int = 0,
    *,
    policy: Callable[[int, Settings], Policy] = RandomPolicy,
    for_targets: Targets | None = None,
    **settings: Any,
) -> Program:
    """A random well-typed program, with inputs on which it is defined.

    `settings` are the fields of `kit.Settings`. `policy(seed, settings)` makes every choice.
    With `for_targets`, it leaves out whatever one of them lacks.
    """
    seed = whole_number("seed", seed, SEEDS)
    checked = Settings.from_keywords(settings)
    if for_targets is not None:
        checked = checked.without(
            {gap for each in described_targets(for_targets) for gap in each.lacks}
        )
    return Program.generated(seed, checked, policy(seed, checked))


def parse(
    text: str | bytes, name: str = "<text>", *, choose: str | None = None, trust: bool = False
) -> Subject:
    """The program in Relay text, TVMScript, an ONNX model, or a whole report that holds one.

    `choose` names one of several programs or functions. Only with `trust` is the text's own
    Python run. `kit.intake.read` also tells how the reporter built it.
    """
    return intake.read(text, name, choose=choose, trust=trust).subject


def load(path: str | PathLike[str], *, choose: str | None = None, trust: bool = False) -> Subject:
    """As `parse`, for a file."""
    return intake.read_file(path, choose=choose, trust=trust).subject


def run(
    programs: Subject | Iterable[Subject],
    targets: Targets | None = None,
    inputs: GivenInputs | None = None,
    *,
    expected: GivenOutputs | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each program and target, and one more wherever a known fault is stepped around.

    With no `targets`, that is "llvm", or for a report with code of its own, whatever that builds.
    `expected` takes the place of the oracle's outputs.
    """
    chosen: list[Any] = list(programs) if isinstance(programs, Iterable) else [programs]
    if not all(isinstance(each, Subject) for each in chosen):
        raise InputError("kit.run takes programs from kit.generate, kit.load or kit.parse")
    return _tabulated(
        stream(chosen, targets, inputs=inputs, expected=expected, **options), to_frame
    )


def run_seeds(
    seeds: int | Iterable[int], targets: Targets = "llvm", **keywords: Any
) -> pd.DataFrame:
    """Run the program of each seed; a number means that many seeds, from 0.

    `keywords` are the generator's settings and the options of `kit.run`.
    """
    return _run_each([{"seed": seed} for seed in _seeds(seeds)], targets, keywords)


def sweep(
    setting: str,
    values: Iterable[Any],
    seeds: int | Iterable[int] = 5,
    targets: Targets = "llvm",
    **keywords: Any,
) -> pd.DataFrame:
    """As `run_seeds`, for each value of one setting."""
    pairs = product(values, _seeds(seeds))
    return _run_each([{setting: value, "seed": seed} for value, seed in pairs], targets, keywords)


def size_sweep(
    scales: Iterable[int] = SCALES,
    seeds: int | Iterable[int] = 1,
    targets: Targets = "llvm",
    **keywords: Any,
) -> pd.DataFrame:
    """Each seed's program at each `scale`. `elements` counts what its operator calls give."""
    labels = [{"scale": scale, "seed": seed} for scale, seed in product(scales, _seeds(seeds))]
    # Only the first input set is timed, and at these sizes the reference is slow to judge more.
    keywords = {"input_sets": 1} | keywords
    return _run_each(labels, targets, keywords, lambda program: {"elements": _elements(program)})


def rows_so_far() -> pd.DataFrame:
    """The table of the last batch that an error or an interrupt cut short."""
    return _unfinished[0] if _unfinished else to_frame([])


def targets() -> pd.DataFrame:
    """The named targets, with what each lacks, and why any cannot run here."""
    import pandas as pd

    return pd.DataFrame(
        {
            "name": each.name,
            "description": each.description,
            "lacks": ", ".join(sorted(each.lacks)),
            "available": each.unavailable is None,
            "why_not": each.unavailable or "",
        }
        for each in list_targets()
    )


def add_tvm(tvm: TvmName) -> Environment:
    """Install "0.26", "0.25", "0.19" or "aarch64", or remember the path of your own Python."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with console.status("Adding"):
        return add_environment(tvm, console.print)


def _run_each(
    labels: list[dict[str, Any]],
    targets: Targets,
    keywords: dict[str, Any],
    facts: Callable[[Program], dict[str, Any]] = lambda program: {},
) -> pd.DataFrame:
    """Each of `labels` holds the arguments that single out one program, which become columns."""
    import pandas as pd

    options = {name: keywords.pop(name) for name in RUN_OPTIONS if name in keywords}
    columns: list[dict[str, Any]] = []

    def programs() -> Iterator[Program]:
        for each in labels:
            program = generate(**keywords | each)
            columns.append(each | facts(program))
            yield program

    def table(rows: list[Row]) -> pd.DataFrame:
        own = pd.DataFrame([columns[row.position] for row in rows])
        return pd.concat([own, to_frame(rows)], axis="columns")

    return _tabulated(stream(programs(), targets, **options), table)


def _tabulated(rows: Iterable[Row], table: Callable[[list[Row]], pd.DataFrame]) -> pd.DataFrame:
    finished: list[Row] = []
    try:
        for row in rows:
            finished.append(row)
    except BaseException as error:
        _unfinished[:] = [table(finished)]
        if finished:
            error.add_note("kit.rows_so_far() has the rows that were finished before this.")
        raise
    return table(finished)


def _elements(program: Program) -> int:
    calls = (node for node in program.module.walk() if isinstance(node, n.OpCall))
    parts = (part for call in calls for part in walk_type(program.types[call]))
    return sum(part.size for part in parts if isinstance(part, TensorType))


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    return list(
        seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, SEEDS))
    )
