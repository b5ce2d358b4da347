"""Behaviour that some TVM releases document and others leave unspecified.

By default, the reference accepts the result of any release. Inside `as_documented_by`, it accepts
only the result that the chosen release documents.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kit.upstream.releases import Release

_release: ContextVar[Release | None] = ContextVar("release", default=None)


def narrowed_operators(release: Release) -> frozenset[str]:
    """Return the operators that this release specifies more strictly than other releases do."""
    return frozenset(["round"] if release.rounds_ties_to_even else [])


def rounds_ties_to_even() -> bool:
    release = _release.get()
    return release is not None and release.rounds_ties_to_even


@contextmanager
def as_documented_by(release: Release) -> Iterator[None]:
    token = _release.set(release)
    try:
        yield
    finally:
        _release.reset(token)
