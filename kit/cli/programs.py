"""`relay-lab generate` and `relay-lab show`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kit
from kit.cli import reports
from kit.errors import InputError
from kit.forms import Form

if TYPE_CHECKING:
    from kit.subject import Subject


def _setting(help_: str, metavar: str = "N") -> Any:
    return typer.Option(help=help_, metavar=metavar, rich_help_panel="Generator settings")


def _chance(construct: str) -> Any:
    return _setting(f"The chance of {construct}: 0 is never, 1 is in every program.", "P")


AsForm = Annotated[Form | None, typer.Option("--as", help="The form to write; its own by default.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that differ.")]


def generate(
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    count: Annotated[int, typer.Option(min=1, help="How many seeds; needs --out.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a file a seed.")] = None,
    form: AsForm = None,
    force: Force = False,
    depth: Annotated[int | None, _setting("The deepest nesting, from 1 to 8.")] = None,
    arity: Annotated[int | None, _setting("The most fields or parameters, 1 to 6.")] = None,
    ops: Annotated[int | None, _setting("The rough number of operator calls.")] = None,
    adt: Annotated[float | None, _chance("ADTs and matches")] = None,
    closures: Annotated[float | None, _chance("function values")] = None,
    refs: Annotated[float | None, _chance("refs")] = None,
    recursion: Annotated[float | None, _chance("recursion")] = None,
    branches: Annotated[float | None, _chance("an if on the data")] = None,
    motifs: Annotated[float | None, _chance("shapes that passes rewrite")] = None,
    extremes: Annotated[float | None, _chance("empty tensors and extreme values")] = None,
    dynamic: Annotated[float | None, _chance("an axis of extent ?")] = None,
    scale: Annotated[int | None, _setting("The extent of a leading batch axis.")] = None,
    returns: Annotated[str | None, _setting("The type that main returns.", "TYPE")] = None,
    families: Annotated[str | None, _setting("Operator families to draw from.", "A,B")] = None,
    dtypes: Annotated[str | None, _setting("Element types to draw from.", "A,B")] = None,
    max_rank: Annotated[int | None, _setting("The most axes in a tensor.")] = None,
    max_extent: Annotated[int | None, _setting("The longest freely chosen axis.")] = None,
    input_sets: Annotated[int | None, _setting("How many sets of inputs.")] = None,
    avoid: Annotated[str | None, _setting("Operators and idioms to leave out.", "A,B")] = None,
) -> None:
    """Print a random well-typed program, or write one file for each seed."""
    given: dict[str, Any] = {
        "depth": depth,
        "arity": arity,
        "ops": ops,
        "adt": adt,
        "closures": closures,
        "refs": refs,
        "recursion": recursion,
        "branches": branches,
        "motifs": motifs,
        "extremes": extremes,
        "dynamic": dynamic,
        "scale": scale,
        "returns": returns,
        "families": comma_list(families),
        "dtypes": comma_list(dtypes),
        "max_rank": max_rank,
        "max_extent": max_extent,
        "input_sets": input_sets,
        "avoid": comma_list(avoid),
    }
    settings = {name: value for name, value in given.items() if value is not None}
    form = form or Form.RELAY
    if out is None and count > 1:
        raise InputError("--count needs --out, the folder for the files")
    for each in range(seed, seed + count):
        program = kit.generate(each, **settings)
        if out is None:
            _print(program, form)
        else:
            print(program.save(out / f"{program.name}{form.suffix}", form, force))


def show(
    file: Annotated[Path, typer.Argument(help=reports.FILE_HELP)],
    form: AsForm = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it here.")] = None,
    force: Force = False,
    choose: reports.Choose = None,
    trust: reports.Trust = False,
) -> None:
    """Check a program, and show it."""
    program = reports.load(file, choose, trust)
    if out is None:
        _print(program, form or program.form)
    else:
        program.save(out, form, force)


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _print(program: "Subject", form: Form) -> None:
    if form is Form.PNG and sys.stdout.isatty():
        raise InputError("a PNG cannot be shown in a terminal; give --out")
    sys.stdout.buffer.write(program.render(form))
    sys.stdout.flush()
