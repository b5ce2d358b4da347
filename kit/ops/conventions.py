"""Cases that some releases of TVM document, and others leave open.

By default the reference accepts what any release gives. Within `as_documented_by`, it accepts only
what that release promises.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kit.upstream.releases import Release

_release: ContextVar[Release | None] = ContextVar("release", default=None)


def narrowed_operators(release: Release) -> frozenset[str]:
    """The operators for which this release promises more than others do."""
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
