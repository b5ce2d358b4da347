"""The options that `run`, `reduce` and `hunt` share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def building(help_: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_, metavar=metavar, rich_help_panel="How to build")


Targets = Annotated[list[str] | None, building("llvm by default; see `targets`.", "NAME_OR_JSON")]
Tvms = Annotated[list[str] | None, building("See `tvm list`.", "VERSION_OR_PYTHON")]
Passes = Annotated[str | None, building("Run these first, in order.", "A,B")]
Pipeline = Annotated[str | None, building("A named Relax pipeline.", "NAME")]
OptLevel = Annotated[
    int | None, building("The pass context's on relay-*, and LLVM's elsewhere.", "N")
]
Cpu = Annotated[str | None, building("LLVM's name for a CPU, or native.", "NAME")]
FastMath = Annotated[bool, building("Let LLVM bend IEEE's rules.", None, "--fast-math")]
VmMode = Annotated[str | None, building("bytecode or compiled.", "MODE")]
Inputs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="JSON or .npz; else the program's own.")
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="For the build, and for each run.")
]
MemoryLimit = Annotated[float | None, typer.Option(metavar="MB", help="For a worker.")]


def limits(time_limit: float | None, memory_limit: float | None) -> dict[str, Any]:
    given = {"time_limit": time_limit, "memory_limit_mb": memory_limit}
    return {name: value for name, value in given.items() if value is not None}
