"""Deciding whether a failure is that of the user's own pass, by building without that pass.

The build without it is the *control*. If the control fails in the same way, the failure is TVM's,
and its known faults are the control's. Otherwise the failure needs the pass, and a known fault is
named only if the pass merely exposes it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.pass_specs import is_own_pass
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.records import KnownFault, with_workarounds
from kit.runner.faults.search import FaultSearch
from kit.runner.rows import Row
from kit.semantics.verdict import Verdict
from kit.upstream import stages

#: A memory bug of TVM's does not show on every run, so one right control does not rule it out.
_REPEATS = 2


class ControlBuild(NamedTuple):
    build: Build
    row: Row


@dataclass(frozen=True)
class OwnPassSearch:
    #: Searches on the case. The second is for builds that will be no row, and so are not timed.
    search: FaultSearch
    untimed: FaultSearch
    #: Makes a build again in a new process, even if it has been made before.
    repeat: Callable[[Build], Row]

    def explained(self, asked: Row, build: Build) -> list[Row]:
        """Return what `FaultSearch.explained` does, with `needs_own_pass` set on each failure."""
        asked, control = self.of(asked, build)
        if not asked.verdict.is_fault:
            return [_noting_idle(asked)]
        if control and not asked.needs_own_pass:
            first, *rest = self._shared(asked, build, control)
        else:
            first, *rest = self._exposed(asked, build)
        return [first, *map(_noting_idle, rest)]

    def of(self, row: Row, build: Build) -> tuple[Row, ControlBuild | None]:
        """Return the row with `needs_own_pass` set if it is a fault, and the control, if any."""
        if not row.verdict.is_fault:
            return row, None
        names = ", ".join(build.own_names)
        if is_own_pass(row.stage or ""):
            # An own pass checks its result, so the check after it fails only if its input would.
            name = (row.stage or "").removeprefix(f"{stages.WELL_FORMED} after ")
            control = self._ill_formed_input(name, build)
            if control or name != row.stage:
                remark = f"The input of {name} is already ill-formed, so it is not to blame"
                return _attributed(row, False, remark), control
            remarks = (*row.remarks, *_hints(row, build))
            return replace(row, needs_own_pass=True, remarks=remarks), None
        plain = build.without_own_passes()
        try:
            control = ControlBuild(plain, self._attempt(plain))
        except Unsupported:
            return _attributed(row, True, f"The program cannot be built without {names}"), None
        if shared := self._showing(row, control):
            return _attributed(row, False, f"This also fails without {names}"), shared
        if control.row.verdict.is_fault:
            return _attributed(row, True, f"Without {names} it fails in another way"), control
        return _attributed(row, True, f"This fails only with {names}"), control

    def suspects(self, row: Row) -> tuple[KnownFault, ...]:
        """Return the known faults that may explain a failure which needs the own pass.

        A workaround that rewrites the program may only keep the pass from firing, so it is no
        evidence unless TVM's message also points to that fault.
        """
        if is_own_pass(row.stage or ""):
            return ()
        has_message = row.verdict is Verdict.ERROR
        return tuple(
            fault
            for fault in self.search.catalogue
            if has_message or not fault.rewrites_the_program
        )

    def _attempt(self, build: Build) -> Row:
        return self.untimed.attempt(self.untimed.case, build)

    def _ill_formed_input(self, name: str, build: Build) -> ControlBuild | None:
        """Return a build in which one of TVM's passes fails the check before the own pass runs."""
        earlier = build.passes[: build.pass_names.index(name)]
        checked = replace(build, passes=earlier, checks=("well-formed",)).without_own_passes()
        if build.needs_relay or not checked.passes:
            return None
        found = self._attempt(checked)
        return (
            ControlBuild(checked, found)
            if (found.stage or "").startswith(stages.WELL_FORMED)
            else None
        )

    def _showing(self, row: Row, control: ControlBuild) -> ControlBuild | None:
        """Return a build without the own passes that shows the row's failure, if there is one."""
        if is_same_failure(row, control.row):
            return control
        if control.row.verdict.is_fault:
            # The own pass may have removed the trigger of a known fault, which hides this failure.
            search = replace(self.untimed, build=control.build)
            faults, past = search.past_known_faults(control.row)
            around = ControlBuild(with_workarounds(control.build, faults), past)
            return around if is_same_failure(row, past) else None
        has_fired = any(row.changes.get(name) for name in row.changes if is_own_pass(name))
        if row.stage == stages.RUN and (row.verdict is Verdict.CRASH or not has_fired):
            for _ in range(_REPEATS):
                if is_same_failure(row, again := self.repeat(control.build)):
                    return ControlBuild(control.build, again)
        return None

    def _shared(self, asked: Row, build: Build, control: ControlBuild) -> list[Row]:
        """Name the control's known faults, and try the own pass with their workarounds."""
        first, *rest = replace(self.untimed, build=control.build).explained(control.row)
        asked = replace(asked, faults=first.faults)
        if not (past := rest[0] if rest else first.hidden_failure):
            return [asked]
        faults = [fault for fault in self.search.catalogue if fault.name in past.faults]
        around = with_workarounds(build, faults)
        retried, _ = self.of(self.search.attempt(self.search.case, around), around)
        remarks = (*past.remarks, *retried.remarks)
        second = replace(retried, faults=past.faults, stepped_around=True, remarks=remarks)
        if not retried.verdict.is_fault:
            return [replace(asked, faults=past.faults), second]
        if retried.needs_own_pass:
            names = ", ".join(build.own_names)
            remark = f"Once that is worked around, {names} causes a failure too ({retried.verdict})"
            return [replace(asked, remarks=(*asked.remarks, remark), hidden_failure=second)]
        return [replace(asked, hidden_failure=second if first.hidden_failure else None)]

    def _exposed(self, asked: Row, build: Build) -> list[Row]:
        """Name the known faults of TVM that the own pass does no more than expose."""
        search = replace(self.search, catalogue=self.suspects(asked), build=build)
        first, *rest = search.explained(asked)
        fired = [name for name in build.own_names if asked.changes.get(name)]
        if rest and not all(rest[0].changes.get(name) for name in fired):
            return [asked]
        if first.faults:
            return [replace(first, hidden_failure=None), *rest]
        return [replace(asked, faults=self._through_a_stand_in(asked, build))]

    def _through_a_stand_in(self, asked: Row, build: Build) -> tuple[str, ...]:
        """Name a fault of the machinery that passes share, if TVM's own pass gets the same error.

        For example, every pass that calls `rewrite_call` has the faults of that function.
        """
        for fault in self.suspects(asked) if asked.verdict is Verdict.ERROR else ():
            for stand_in in fault.options.get("passes", ())[-1:]:
                passes = tuple(stand_in if is_own_pass(spec) else spec for spec in build.passes)
                stock = replace(build, passes=passes).with_needed_sources()
                if not fault.may_explain(FaultEvidence(asked, self.search.case, stock)):
                    continue
                with suppress(Unsupported):
                    if is_same_failure(asked, row := self._attempt(stock)):
                        named = replace(self.untimed, build=stock).explained(row)[0].faults
                        return tuple(name for name in named if name == fault.name)
        return ()


def _hints(row: Row, build: Build) -> Iterator[str]:
    """Name the usual mistakes for which TVM's own message is no help."""
    code = "".join(text for source in build.own_sources.values() for text in source.files.values())
    if build.needs_relay and "relax" in code and "relay" not in code:
        yield "This target gives the pass a Relay module, so choose one such as llvm for Relax"
    elif row.signal == "SIGSEGV":
        yield "Check that nothing returns None in place of a block or an expression"


def is_same_failure(row: Row, other: Row) -> bool:
    return row.signature.matches(other.signature, across_builds=True)


def _attributed(row: Row, needs_own_pass: bool, remark: str) -> Row:
    return replace(row, needs_own_pass=needs_own_pass, remarks=(*row.remarks, remark))


def _noting_idle(row: Row) -> Row:
    """Say which own passes changed nothing, since a right result then says nothing about them."""
    idle = [name for name, changed in row.changes.items() if is_own_pass(name) and not changed]
    remarks = [f"{', '.join(idle)} changed nothing in this program"] if idle else []
    return replace(row, remarks=(*row.remarks, *remarks))
