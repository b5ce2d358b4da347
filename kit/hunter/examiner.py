"""Choosing what a hunt examines next, and recording the results."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from kit.hunter.records import Activity, Provenance, Slowdown, Triage
from kit.hunter.store import Store
from kit.hunter.triage import retime, triage

#: A patch may slow every program down, so no more than these are confirmed for each activity.
_MOST_SLOWDOWNS = 10


class Examiner:
    """Examines findings as they are seen, and a gate's fixes and slowdowns after the last seed."""

    def __init__(
        self,
        store: Store,
        submit: Callable[..., Future[Any]],
        most_findings: int | None,
        examines_known: bool,
    ) -> None:
        self._store, self._submit = store, submit
        # A known fault that a baseline lacks is as much the user's as any other.
        self._examines_known = examines_known or store.has_baseline
        self._most_findings = most_findings or math.inf
        self._confirmed = store.confirmed_findings()
        #: The causes that may have an occurrence to examine, in order.
        self._waiting = dict.fromkeys(store.causes(Provenance.NEW))
        #: The running triage of each cause, with the id of its occurrence.
        self._triages: dict[tuple[Provenance, str], tuple[int, Future[Triage]]] = {}
        self._timings: dict[Activity, Future[Slowdown]] = {}

    @property
    def tasks(self) -> list[Future[Any]]:
        return [*(future for _, future in self._triages.values()), *self._timings.values()]

    @property
    def has_enough(self) -> bool:
        return self._confirmed >= self._most_findings

    @property
    def may_have_enough(self) -> bool:
        """Whether it will have enough findings if those that it is examining are confirmed."""
        examining = sum(provenance is Provenance.NEW for provenance, _ in self._triages)
        return self._confirmed + examining >= self._most_findings

    def note(self, causes: Iterable[str]) -> None:
        """Take the causes of new failures."""
        self._waiting |= dict.fromkeys(causes)

    def examine(self, has_all_programs: bool) -> None:
        """Start what is due."""
        while self._waiting and not self.may_have_enough:
            del self._waiting[cause := next(iter(self._waiting))]
            self._start_triage(Provenance.NEW, cause)
        if not has_all_programs or self.may_have_enough:
            return
        for cause in self._store.causes(Provenance.FIXED):
            self._start_triage(Provenance.FIXED, cause)
        # Timings wait for the other tasks, which would disturb them.
        for activity in () if self._triages else Activity:
            if activity not in self._timings and (
                suspect := self._store.to_retime(activity, _MOST_SLOWDOWNS)
            ):
                self._timings[activity] = self._submit(retime, *suspect)

    def record(self) -> bool:
        """Record the finished tasks, and return whether there were any."""
        examined = [key for key, (_, future) in self._triages.items() if future.done()]
        for provenance, cause in examined:
            occurrence, future = self._triages.pop((provenance, cause))
            self._store.record_triage(occurrence, future.result())
            if provenance is Provenance.NEW:
                self._waiting[cause] = None
                self._confirmed = self._store.confirmed_findings()
        timed = [activity for activity, future in self._timings.items() if future.done()]
        for activity in timed:
            self._store.record_slowdown(self._timings.pop(activity).result())
        return bool(examined or timed)

    def _start_triage(self, provenance: Provenance, cause: str) -> None:
        key = provenance, cause
        found = None if key in self._triages else self._store.to_triage(cause, provenance)
        if found and (self._examines_known or not found.occurrence.known):
            self._triages[key] = found.number, self._submit(triage, found)
