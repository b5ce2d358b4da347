"""The cases in which the other settings keep a program from reaching its depth, and why."""

from collections.abc import Collection
from dataclasses import dataclass

from kit.generator.settings import NESTING, Settings


@dataclass(frozen=True)
class Shortfall:
    #: The value that programs have instead of the one that was asked for.
    reached: int
    #: Whole sentences that say why, and what to change.
    reason: str


def shortfalls(settings: Settings, lacks: Collection[str] = ()) -> dict[str, Shortfall]:
    """Return the settings that programs cannot reach, by name. Every arity can be reached.

    `lacks` is what the targets do not support, as for `Settings.without`.
    """
    kept = settings.without(lacks)
    reached = int(kept.recursion > 0)
    if any(getattr(kept, name) for name in NESTING) or settings.depth <= reached:
        return {}
    if all(name in lacks for name in NESTING):
        cause = "a chosen target supports no matches, closures or branches."
    else:
        cause = "loops do not nest." if reached else "nothing here nests."
        cause += " Raise ADT usage, closures or branches."
    return {"depth": Shortfall(reached, f"Depth stays at {reached}: {cause}")}
