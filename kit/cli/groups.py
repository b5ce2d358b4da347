"""Options that several commands take together."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

Command: TypeAlias = Callable[..., None]
#: The options of one group that the user has set.
Given: TypeAlias = dict[str, Any]


def with_groups(**groups: Command) -> Callable[[Command], Command]:
    """In the place of each named parameter, a command takes the parameters of that group."""
    members = {name: _parameters(group) for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathering(**given: Any) -> None:
            for name, options in members.items():
                values = {each.name: given.pop(each.name) for each in options}
                given[name] = {key: value for key, value in values.items() if value is not None}
            command(**given)

        flat = [each for own in _parameters(command) for each in members.get(own.name, [own])]
        gathering.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        gathering.__annotations__ = {each.name: each.annotation for each in flat}
        return gathering

    return decorate


def _parameters(function: Command) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
