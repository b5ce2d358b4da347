"""The passes of a traced build, as a user would name them, and builds that leave some out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from kit.backends.build import Build
from kit.reproduce.passes.diffs import Diff
from kit.reproduce.passes.steps import Step
from kit.upstream.passes import facts_of, in_every_release


@dataclass(frozen=True, eq=False)
class Pass:
    """One run of a pass, with the steps that it is made of."""

    name: str
    steps: tuple[Step, ...]
    #: Its place in the build's `passes`. None for one of TVM's own pipeline.
    place: int | None
    optional: bool

    @property
    def changed(self) -> bool:
        return any(step.changed for step in self.steps)

    @property
    def failed(self) -> bool:
        return self.steps[-1].failure is not None

    @property
    def flaw(self) -> str | None:
        """Why its result is ill-formed, if what it was given was not."""
        return self._whole.flaw

    @property
    def diff(self) -> Diff | None:
        return self._whole.diff

    @cached_property
    def _whole(self) -> Step:
        """As far as it came."""
        after = next((step.after for step in reversed(self.steps) if step.after), None)
        return Step(self.name, before=self.steps[0].before, after=after)


def passes_in(steps: Sequence[Step], build: Build) -> list[Pass]:
    asked = [each for each in enumerate(build.pass_names) if each[1] not in build.disabled_passes]
    # Types are inferred again after each of Relay's, and a check may follow each of Relax's.
    calls_for_each = 2 if build.needs_relay or "well-formed" in build.checks else 1
    found: list[Pass] = []
    for step in steps:
        if step.call is None:
            continue
        place: int | None = None
        name = (*step.within, step.name)[0]
        if step.call < len(asked) * calls_for_each:
            place, name = asked[step.call // calls_for_each]
        if found and (found[-1].name, found[-1].place) == (name, place):
            found[-1] = replace(found[-1], steps=(*found[-1].steps, step))
        else:
            found.append(Pass(name, (step,), place, not facts_of(name, build.language).lowers))
    return found


def suspects_among(passes: Sequence[Pass]) -> list[Pass]:
    """The optional ones that changed something. TVM disables its own by name, so each is once."""
    first: dict[int | str, Pass] = {}
    for each in passes:
        if each.optional and each.changed:
            first.setdefault(_switch(each), each)
    return list(first.values())


def keeping(kept: Collection[Pass], passes: Sequence[Pass], build: Build) -> Build:
    """The build with no optional pass but these."""
    switches = set(map(_switch, kept))
    left_out = [each for each in passes if each.optional and _switch(each) not in switches]
    return without(left_out, build)


def without(left_out: Collection[Pass], build: Build) -> Build:
    places = {each.place for each in left_out}
    asked = tuple(name for place, name in enumerate(build.passes) if place not in places)
    # To disable a name would take it from the user's list too.
    still_asked = replace(build, passes=asked).pass_names
    names = [each.name for each in left_out if each.place is None and each.name not in still_asked]
    return replace(build, passes=asked).without_passes(*chain(*map(in_every_release, names)))


def _switch(each: Pass) -> int | str:
    return each.name if each.place is None else each.place
