"""A program with the way to get it again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kit import api
from kit.generator.settings import Settings
from kit.program import Program
from kit.ui.controls import changed_settings


@dataclass(frozen=True)
class Source:
    """A generated program has a seed. One that the user gave has none."""

    program: Program
    seed: int | None = None
    #: The settings that differ from the defaults.
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def generate(cls, seed: int, settings: dict[str, Any]) -> Source:
        program = api.generate(seed, **settings)
        return cls(program, int(seed), changed_settings(Settings(**settings)))

    def is_same(self, other: Source) -> bool:
        if self.seed is None:
            return self.program is other.program
        return (self.seed, self.settings) == (other.seed, other.settings)

    def arguments(self) -> list[str]:
        """What to pass to `kit.explorer` for this program."""
        if self.seed is None:
            return [f"kit.parse({self.program.astext()!r})"]
        return [f"seed={self.seed}", *keywords(self.settings)]

    def __str__(self) -> str:
        return self.program.name if self.seed is None else ", ".join(self.arguments())


def keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in values.items()]
