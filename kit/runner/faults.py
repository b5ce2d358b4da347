"""The known faults of TVM. Each is a folder of `catalogue/`, with `fault.toml` and `program.relay`.

A signature only makes a fault a suspect. It is named once its step-around makes the program pass,
or else if the signature is conclusive.
"""

import functools
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kit.backends.build import Build
from kit.backends.respelling import Respelling
from kit.backends.rewrites import rewritten
from kit.ir import nodes as n
from kit.runner.rows import Row
from kit.runner.verdict import Verdict
from kit.semantics.typed import TypedProgram
from kit.subject import Subject

_CATALOGUE = Path(__file__).with_name("catalogue")


@dataclass(frozen=True)
class Signature:
    #: The first is the one that the minimal program gets.
    verdicts: list[Verdict]
    #: Regular expressions: for the whole stage, and for any part of what TVM said.
    stage: str = ".*"
    message: str = ""
    #: Operators and kinds of node, of which the program must have one, if any are listed.
    uses: list[str] = field(default_factory=list)
    #: Passes of which the build must have been asked for one, if any are listed.
    passes: list[str] = field(default_factory=list)
    #: Those of `Build.executor` on which it can show.
    executors: list[str] = field(default_factory=lambda: ["relax"])
    #: Whether it is too specific to be anything else.
    conclusive: bool = False

    def fits(self, row: Row, program: Subject, build: Build) -> bool:
        return (
            row.verdict in self.verdicts
            and build.executor in self.executors
            and (not self.passes or not set(self.passes).isdisjoint(build.passes))
            and re.fullmatch(self.stage, row.stage or "") is not None
            and re.search(self.message, str(row.symptom)) is not None
            and (not self.uses or not program.constructs.isdisjoint(self.uses))
        )


@dataclass(frozen=True)
class StepAround:
    description: str
    disabled_passes: list[str] = field(default_factory=list)
    respellings: list[Respelling] = field(default_factory=list)
    rewrites: list[str] = field(default_factory=list)
    #: They run after the user's own.
    passes: list[str] = field(default_factory=list)
    #: Options of the pass context.
    config: dict[str, Any] = field(default_factory=dict)
    #: Relay's, in the place of the one that was asked for.
    opt_level: int | None = None

    def changes(self, program: Subject) -> bool:
        """False if it is meant for calls or constructs that the program does not have."""
        if not isinstance(program, TypedProgram):  # Its text is not ours to change.
            return not (self.respellings or self.rewrites)
        if self.respellings:
            calls = (node for node in program.module.walk() if isinstance(node, n.OpCall))
            return any(each.covers(call, program) for call in calls for each in self.respellings)
        return not self.rewrites or rewritten(program, self.rewrites) is not program

    def applied_to(self, build: Build) -> Build:
        return replace(
            build,
            disabled_passes=tuple(dict.fromkeys([*build.disabled_passes, *self.disabled_passes])),
            respellings=(*build.respellings, *self.respellings),
            rewrites=tuple(dict.fromkeys([*build.rewrites, *self.rewrites])),
            passes=(*build.passes, *self.passes),
            config={**build.config, **self.config},
            opt_level=build.opt_level if self.opt_level is None else self.opt_level,
        )


@dataclass(frozen=True, eq=False)
class Fault:
    name: str
    description: str
    #: Those on which it has been seen. It is looked for on every version.
    versions: list[str]
    #: The target on which its minimal program shows it.
    target: str
    signature: Signature
    #: None where there is none. The signature is then conclusive.
    step_around: StepAround | None
    #: Its page in TVM's tracker. None where no report was found.
    report: str | None = None
    #: Whether a hunt has met it.
    hunted: bool = False
    #: Those of `kit.target` that the minimal program needs, such as an `opt_level`.
    options: dict[str, Any] = field(default_factory=dict)

    def may_explain(self, row: Row, program: Subject, build: Build) -> bool:
        return self.signature.fits(row, program, build) and (
            self.step_around is None or self.step_around.changes(program)
        )

    def foretells(self, row: Row, program: Subject, build: Build) -> bool:
        """Whether the result is wrong, and the build has a very call that this makes wrong."""
        respellings = self.step_around.respellings if self.step_around else []
        unmended = any(each not in build.respellings for each in respellings)
        return (
            row.verdict is Verdict.MISMATCH and unmended and self.may_explain(row, program, build)
        )

    def stepped_around(self, build: Build) -> Build:
        return self.step_around.applied_to(build) if self.step_around else build

    @property
    def program_path(self) -> Path:
        return _CATALOGUE / self.name / "program.relay"


@functools.cache
def known_faults() -> tuple[Fault, ...]:
    return tuple(map(_read, sorted(_CATALOGUE.glob("*/fault.toml"))))


def stepped_around(build: Build, faults: Iterable[Fault]) -> Build:
    for fault in faults:
        build = fault.stepped_around(build)
    return build


def _read(path: Path) -> Fault:
    entry = tomllib.loads(path.read_text(encoding="utf-8"))
    signature, step_around = entry.pop("signature"), entry.pop("step_around", None)
    if step_around:
        respellings = [Respelling(**each) for each in step_around.pop("respellings", [])]
        step_around = StepAround(respellings=respellings, **step_around)
    return Fault(
        name=path.parent.name,
        signature=Signature(list(map(Verdict, signature.pop("verdicts"))), **signature),
        step_around=step_around,
        **entry,
    )
