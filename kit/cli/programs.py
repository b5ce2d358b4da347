"""`relay-lab generate` and `relay-lab show`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kit
from kit.cli import reports
from kit.cli.settings import with_settings
from kit.errors import InputError
from kit.forms import Form

if TYPE_CHECKING:
    from kit.subject import Subject


AsForm = Annotated[Form | None, typer.Option("--as", help="The form to write; its own by default.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that differ.")]


@with_settings
def generate(
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    count: Annotated[int, typer.Option(min=1, help="How many seeds; needs --out.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a file a seed.")] = None,
    form: AsForm = None,
    force: Force = False,
    **settings: Any,
) -> None:
    """Print a random well-typed program, or write one file for each seed."""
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


def _print(program: "Subject", form: Form) -> None:
    if form is Form.PNG and sys.stdout.isatty():
        raise InputError("a PNG cannot be shown in a terminal; give --out")
    sys.stdout.buffer.write(program.render(form))
    sys.stdout.flush()
