"""The generator's settings, as options of any command."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_LISTS = ("families", "dtypes", "avoid")


def _setting(help_: str, metavar: str = "N") -> Any:
    return typer.Option(help=help_, metavar=metavar, rich_help_panel="Generator settings")


def _chance(construct: str) -> Any:
    return _setting(f"The chance of {construct}: 0 is never, 1 is in every program.", "P")


def _settings(
    *,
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
    """Only its signature is used."""


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command these options. Its `**settings` gets those that the user has set."""
    added = inspect.signature(_settings).parameters

    @functools.wraps(command)
    def with_those_set(**given: Any) -> None:
        settings = {name: value for name in added if (value := given.pop(name)) is not None}
        lists = {name: comma_list(settings[name]) for name in _LISTS if name in settings}
        command(**given, **settings | lists)

    *own, _ = inspect.signature(command).parameters.values()
    with_those_set.__signature__ = inspect.Signature([*own, *added.values()])  # type: ignore[attr-defined]
    with_those_set.__annotations__ = command.__annotations__ | _settings.__annotations__
    return with_those_set


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
