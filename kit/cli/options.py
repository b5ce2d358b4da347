"""The options that commands share. The functions are groups, of which only the signature counts."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help_: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_, metavar=metavar)


Targets = Annotated[
    list[str] | None,
    option("By default llvm, or a report's own; see `relay-lab targets`.", "NAME_OR_JSON"),
]
Passes = Annotated[str | None, option("Run these passes first, in order.", "A,B")]
Pipeline = Annotated[str | None, option("A named Relax pipeline, to follow them.", "NAME")]
OptLevel = Annotated[
    int | None, option("The pass context's on relay-*, and LLVM's elsewhere.", "N")
]
Inputs = Annotated[Path | None, option("JSON or .npz; else the program's own inputs.", "FILE")]
Expected = Annotated[Path | None, option("The right outputs, as JSON or .npz.", "FILE")]
Force = Annotated[bool, option("Overwrite files that differ.", None, "--force")]


def build(
    tvm: Annotated[
        list[str] | None, option("The TVM to use; see `relay-lab tvm list`.", "VERSION_OR_PYTHON")
    ] = None,
    passes: Passes = None,
    pipeline: Pipeline = None,
    opt_level: OptLevel = None,
    cpu: Annotated[str | None, option("LLVM's name for a CPU, or native.", "NAME")] = None,
    fast_math: Annotated[
        bool | None, option("Let LLVM bend IEEE's rules.", None, "--fast-math")
    ] = None,
    vm_mode: Annotated[str | None, option("Relax's VM: bytecode or compiled.", "MODE")] = None,
) -> None:
    """The keywords of `find_targets`."""


def limits(
    time_limit: Annotated[
        float | None, option("For the build, and for each run.", "SECONDS")
    ] = None,
    memory_limit_mb: Annotated[
        float | None, option("For a worker.", "MB", "--memory-limit")
    ] = None,
) -> None:
    """Keywords of `kit.run`, `kit.reduce` and `kit.hunt`."""
