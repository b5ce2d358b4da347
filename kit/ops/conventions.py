"""Cases that some releases of TVM document, and others leave open.

By default the reference accepts what any release gives. Within `as_documented_by`, it accepts only
what that release promises.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    #: Since 0.25, `topi.round` says that a half goes to the even neighbour.
    rounds_ties_to_even: bool = False

    @classmethod
    def of(cls, release: str) -> "Conventions":
        return cls(rounds_ties_to_even=tuple(map(int, release.split(".")[:2])) >= (0, 25))

    @property
    def operators(self) -> frozenset[str]:
        """Those whose meaning these conventions narrow."""
        return frozenset(["round"] if self.rounds_ties_to_even else [])


_release: ContextVar[str] = ContextVar("release", default="0.0")


def in_force() -> Conventions:
    return Conventions.of(_release.get())


@contextmanager
def as_documented_by(release: str) -> Iterator[None]:
    token = _release.set(release)
    try:
        yield
    finally:
        _release.reset(token)
