"""The generator's settings, as a group of options."""

from typing import Annotated, Any

import typer

from kit.cli.options import option


def _setting(help_: str, metavar: str = "N") -> Any:
    return option(help_, metavar)


def _names(help_: str) -> Any:
    return typer.Option(help=help_, metavar="A,B", callback=_comma_list)


def _comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _chance(construct: str) -> Any:
    return _setting(f"The chance of {construct}, from 0 to 1.", "P")


def settings(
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
    families: Annotated[str | None, _names("Operator families to draw from.")] = None,
    dtypes: Annotated[str | None, _names("Element types to draw from.")] = None,
    max_rank: Annotated[int | None, _setting("The most axes in a tensor.")] = None,
    max_extent: Annotated[int | None, _setting("The longest freely chosen axis.")] = None,
    input_sets: Annotated[int | None, _setting("How many sets of inputs.")] = None,
    avoid: Annotated[str | None, _names("Operators and idioms to leave out.")] = None,
) -> None:
    """The keywords of `kit.generate`."""
