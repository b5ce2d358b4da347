"""The search for a smaller failing candidate, in as few trials as possible.

A trial is a build, which costs far more than an edit. The search therefore makes many edits and
tries the one with the best expected gain: the size that it saves, times the probability that the
failure needs none of the removed parts. `probabilities.py` estimates that from earlier trials.

The contract between the search and a `Candidate` class is:

- An edit may produce an invalid or undefined program. `checked` rejects it before any trial.
- An edit may produce a larger candidate. It is tried only if `is_simpler`, so the search ends.
- A part keeps its identity across edits, so that the evidence about it stays valid.
- Edits come in a fixed order, so the result is the same with any number of workers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Generic, Protocol, Self, TypeVar

from kit.reducer.probabilities import Part, Probabilities

#: The number of edits to make before each choice. A large program has too many to make them all.
_EDITS_AT_A_TIME = 40
#: If the best expected gain is below this fraction of the size, make more edits before a trial.
_MIN_GAIN = 0.04


class Candidate(Protocol):
    @property
    def size(self) -> int:
        """The amount of code."""

    @property
    def details(self) -> tuple[int, ...]:
        """A tie-breaker between candidates of equal size, based on shapes and values."""

    @property
    def parts(self) -> Mapping[Part, float]:
        """The removable parts, each weighted by how likely a failure is to need it."""

    @property
    def key(self) -> Hashable:
        """A key that is equal for checked candidates that no trial can tell apart."""

    def checked(self, parent: Self) -> Self | None:
        """Return the candidate if it is valid and as well defined as `parent`, or else None."""

    def deletions(self) -> Sequence[Iterable[Self]]:
        """Return smaller candidates: one lazy series for each kind of edit, largest edit first."""

    def simplifications(self) -> Iterable[tuple[Hashable, Self]]:
        """Return simpler candidates of about the same size, each with a name for its edit."""


C = TypeVar("C", bound=Candidate)
T = TypeVar("T")


def is_simpler(one: Candidate, other: Candidate) -> bool:
    return one.details < other.details if one.size == other.size else one.size < other.size


class Search(Generic[C]):
    """`first_failing` returns the first candidate that still fails, or None. It may read ahead."""

    def __init__(self, start: C, first_failing: Callable[[Iterator[C]], C | None]) -> None:
        self.best = start
        self._first_failing = first_failing
        #: The sets of parts whose removal made the failure disappear.
        self._passing: list[frozenset[Part]] = []
        self._passed_keys: set[Hashable] = set()

    def shrink(self) -> None:
        """Delete code quickly, skipping the deletions that earlier trials make unlikely to work."""
        while self._delete(unlikely_too=False):
            pass

    def finish(self, thorough: bool = True) -> None:
        """Shrink and simplify. If `thorough`, go on until no single deletion keeps the failure."""
        self.shrink()
        self._simplify()
        while thorough and self._delete(unlikely_too=True):
            while self._delete(unlikely_too=True):
                pass
            if not self._simplify():
                return

    def _delete(self, unlikely_too: bool) -> bool:
        return self._advance(self._ranked_deletions(unlikely_too), self._passing.append)

    def _simplify(self) -> bool:
        start = self.best
        rejected: set[Hashable] = set()
        while self._advance(self._simplifications(frozenset(rejected)), rejected.add):
            pass
        return self.best is not start

    def _advance(self, offers: Iterator[tuple[T, C]], learn: Callable[[T], None]) -> bool:
        """Try candidates until one fails. Learn only from the ones before it."""
        offered: list[tuple[T, C]] = []

        def candidates() -> Iterator[C]:
            for offer in offers:
                offered.append(offer)
                yield offer[1]

        chosen = self._first_failing(candidates())
        for edit, candidate in offered:
            if candidate is chosen:
                self.best = candidate
                return True
            learn(edit)
            self._passed_keys.add(candidate.key)
        return False

    def _ranked_deletions(self, unlikely_too: bool) -> Iterator[tuple[frozenset[Part], C]]:
        """Yield deletions by expected gain, each on the assumption that the earlier ones passed."""
        best = self.best
        probabilities = Probabilities(best.parts, self._passing)
        seen = set(self._passed_keys)
        pending = (edit for edit in _round_robin(best.deletions()) if is_simpler(edit, best))
        pool: list[tuple[frozenset[Part], C]] = []

        def gain(offer: tuple[frozenset[Part], C]) -> float:
            removed, candidate = offer
            return probabilities.chance_of_failing(removed) * (1 + best.size - candidate.size)

        while True:
            more = list(islice(pending, _EDITS_AT_A_TIME))
            pool += ((frozenset(best.parts.keys() - edit.parts.keys()), edit) for edit in more)
            if not unlikely_too:
                pool = [offer for offer in pool if not probabilities.passing_subsets(offer[0])]
            if not (pool or more):
                return
            pool.sort(key=gain, reverse=True)
            while pool and (not more or gain(pool[0]) >= _MIN_GAIN * best.size):
                removed, candidate = pool.pop(0)
                if checked := self._checked_if_new(candidate, seen):
                    yield removed, checked
                    probabilities.record_pass(removed)
                    break

    def _simplifications(self, rejected: frozenset[Hashable]) -> Iterator[tuple[Hashable, C]]:
        seen = set(self._passed_keys)
        for name, candidate in self.best.simplifications():
            wanted = name not in rejected and is_simpler(candidate, self.best)
            if wanted and (checked := self._checked_if_new(candidate, seen)):
                yield name, checked

    def _checked_if_new(self, candidate: C, seen: set[Hashable]) -> C | None:
        checked = candidate.checked(self.best)
        if checked is None or checked.key in seen:
            return None
        seen.add(checked.key)
        return checked


def windows(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield all the items, then halves, quarters and so on, plus runs across their boundaries."""
    count = width = len(items)
    while width:
        straddling = range(width // 2, count - width // 2, width) if 1 < width < count else ()
        for start in chain(range(0, count, width), straddling):
            yield items[start : start + width]
        width = (width + 1) // 2 if width > 1 else 0


def spread(items: Sequence[T]) -> list[T]:
    """Reorder the items so that any prefix is an even sample: middle, quartiles and so on."""
    order = sorted(range(len(items)), key=lambda at: -((at + 1) & -(at + 1)))
    return [items[at] for at in order]


def _round_robin(series: Sequence[Iterable[C]]) -> Iterator[C]:
    return (edit for turn in zip_longest(*series) for edit in turn if edit is not None)
