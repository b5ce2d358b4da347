"""The loop that looks for a smaller failing draft, with as few trials as it can.

A trial is a build, which costs far more than an edit. So many edits are made, and the one that is
tried is that with the best expected gain: the size that it saves, times the chance that the fault
needs none of the parts that it removes. `probabilities.py` learns that chance from earlier trials.

The contract between the loop and a kind of draft:

- An edit may give nonsense. `checked` is what keeps invalid and undefined programs from a trial.
- An edit may give something larger. Only a draft that `is_simpler` is tried, so the loop ends.
- A part keeps its identity from draft to draft, so that what is learnt of it lasts.
- Edits come in a fixed order, so a reduction is the same on any number of workers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Generic, Protocol, Self, TypeVar

from kit.reducer.probabilities import Part, Probabilities

#: How many more edits are made before each choice. A large program has too many to make them all.
_EDITS_AT_A_TIME = 60
#: With an expected gain below this share of the size, more edits are made before any is tried.
_WORTHWHILE = 0.04


class Candidate(Protocol):
    @property
    def size(self) -> int:
        """How much code it has."""

    @property
    def details(self) -> tuple[int, ...]:
        """What orders drafts of one size, such as their shapes and values."""

    @property
    def parts(self) -> Mapping[Part, float]:
        """What it is made of, each with a weight: how likely a fault is to need that."""

    @property
    def key(self) -> Hashable:
        """Equal for checked drafts that a trial cannot tell apart."""

    def checked(self, parent: Self) -> Self | None:
        """None unless it is valid, and as well defined as the draft that it was made from."""

    def deletions(self) -> Sequence[Iterable[Self]]:
        """Drafts with less code: a lazy series for each kind of edit, the boldest first."""

    def simplifications(self) -> Iterable[tuple[Hashable, Self]]:
        """Simpler drafts with much the same code, each with a name for the edit."""


D = TypeVar("D", bound=Candidate)
T = TypeVar("T")


def is_simpler(one: Candidate, other: Candidate) -> bool:
    return one.details < other.details if one.size == other.size else one.size < other.size


class Search(Generic[D]):
    """`first_failing(drafts)` gives the first that shows the fault, or None. It may read ahead."""

    def __init__(self, start: D, first_failing: Callable[[Iterator[D]], D | None]) -> None:
        self.best = start
        self._first_failing = first_failing
        #: The sets of parts whose removal lost the fault.
        self._losses: list[frozenset[Part]] = []
        self._passed: set[Hashable] = set()

    def shrink(self) -> None:
        """Most of the way, leaving out the cuts that earlier trials speak against."""
        while self._delete(uncertain_too=False):
            pass

    def finish(self, thorough: bool = True) -> None:
        """Shrink and polish. To be `thorough` is to go on until no single cut keeps the fault."""
        self.shrink()
        self._simplify()
        while thorough and self._delete(uncertain_too=True):
            while self._delete(uncertain_too=True):
                pass
            if not self._simplify():
                return

    def _delete(self, uncertain_too: bool) -> bool:
        return self._advance(self._ranked_deletions(uncertain_too), self._losses.append)

    def _simplify(self) -> bool:
        start = self.best
        futile: set[Hashable] = set()
        while self._advance(self._simplifications(frozenset(futile)), futile.add):
            pass
        return self.best is not start

    def _advance(self, offers: Iterator[tuple[T, D]], learn: Callable[[T], None]) -> bool:
        """Learn only from the drafts before the chosen one, however far the trials read ahead."""
        offered: list[tuple[T, D]] = []

        def candidates() -> Iterator[D]:
            for offer in offers:
                offered.append(offer)
                yield offer[1]

        chosen = self._first_failing(candidates())
        for lesson, candidate in offered:
            if candidate is chosen:
                self.best = candidate
                return True
            learn(lesson)
            self._passed.add(candidate.key)
        return False

    def _ranked_deletions(self, uncertain_too: bool) -> Iterator[tuple[frozenset[Part], D]]:
        """Each is chosen on the assumption that those before it lost the fault."""
        best = self.best
        probabilities = Probabilities(best.parts, self._losses)
        seen = set(self._passed)
        pending = (each for each in _in_turn(best.deletions()) if is_simpler(each, best))
        pool: list[tuple[frozenset[Part], D]] = []

        def worth(offer: tuple[frozenset[Part], D]) -> float:
            removed, candidate = offer
            return probabilities.chance_without(removed) * (1 + best.size - candidate.size)

        while True:
            more = list(islice(pending, _EDITS_AT_A_TIME))
            pool += ((frozenset(best.parts.keys() - each.parts.keys()), each) for each in more)
            if not uncertain_too:
                pool = [offer for offer in pool if not probabilities.objections(offer[0])]
            if not (pool or more):
                return
            pool.sort(key=worth, reverse=True)
            while pool and (not more or worth(pool[0]) >= _WORTHWHILE * best.size):
                removed, candidate = pool.pop(0)
                if checked := self._novel(candidate, seen):
                    yield removed, checked
                    probabilities.lost_without(removed)
                    break

    def _simplifications(self, futile: frozenset[Hashable]) -> Iterator[tuple[Hashable, D]]:
        seen = set(self._passed)
        for name, candidate in self.best.simplifications():
            wanted = name not in futile and is_simpler(candidate, self.best)
            if wanted and (checked := self._novel(candidate, seen)):
                yield name, checked

    def _novel(self, candidate: D, seen: set[Hashable]) -> D | None:
        checked = candidate.checked(self.best)
        if checked is None or checked.key in seen:
            return None
        seen.add(checked.key)
        return checked


def windows(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """All the items, then their halves, quarters and so on, with runs that straddle the seams."""
    count = width = len(items)
    while width:
        straddling = range(width // 2, count - width // 2, width) if 1 < width < count else ()
        for start in chain(range(0, count, width), straddling):
            yield items[start : start + width]
        width = (width + 1) // 2 if width > 1 else 0


def spread(items: Sequence[T]) -> list[T]:
    """In an order of which any beginning is a fair sample: the middle, the quarters and so on."""
    order = sorted(range(len(items)), key=lambda at: -((at + 1) & -(at + 1)))
    return [items[at] for at in order]


def _in_turn(series: Sequence[Iterable[D]]) -> Iterator[D]:
    return (each for turn in zip_longest(*series) for each in turn if each is not None)
