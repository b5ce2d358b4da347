"""The known faults of TVM. Each is a folder of `catalogue/`, with `fault.toml` and `program.relay`.

A signature only makes a fault a suspect. It is named once its step-around makes the program pass.
"""

import functools
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from kit.backends.build import Build
from kit.backends.respelling import Respelling
from kit.ir import nodes as n
from kit.runner.rows import Row, Verdict
from kit.semantics.typed import TypedProgram

_CATALOGUE = Path(__file__).with_name("catalogue")


@dataclass(frozen=True)
class Signature:
    verdicts: list[Verdict]
    #: Regular expressions: for the whole stage, and for any part of the message.
    stage: str = ".*"
    message: str = ""
    #: Operators and kinds of node, of which the program must have one, if any are listed.
    uses: list[str] = field(default_factory=list)

    def fits(self, row: Row, program: TypedProgram) -> bool:
        return (
            row.verdict in self.verdicts
            and re.fullmatch(self.stage, row.stage or "") is not None
            and re.search(self.message, row.message) is not None
            and (not self.uses or any(_kind(node) in self.uses for node in program.module.walk()))
        )


@dataclass(frozen=True)
class StepAround:
    description: str
    disabled_passes: list[str] = field(default_factory=list)
    respellings: list[Respelling] = field(default_factory=list)

    def applied_to(self, build: Build) -> Build:
        return replace(
            build,
            disabled_passes=tuple(dict.fromkeys([*build.disabled_passes, *self.disabled_passes])),
            respellings=(*build.respellings, *self.respellings),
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
    step_around: StepAround
    #: Its page in TVM's tracker. None where no report was found.
    report: str | None = None

    def may_explain(self, row: Row, program: TypedProgram) -> bool:
        """A fault of an operator also needs a call that its step-around would change."""
        respellings = self.step_around.respellings
        calls = (node for node in program.module.walk() if isinstance(node, n.OpCall))
        return self.signature.fits(row, program) and (
            not respellings
            or any(each.covers(call, program) for call in calls for each in respellings)
        )

    @property
    def program_path(self) -> Path:
        return _CATALOGUE / self.name / "program.relay"


@functools.cache
def known_faults() -> tuple[Fault, ...]:
    return tuple(map(_read, sorted(_CATALOGUE.glob("*/fault.toml"))))


def _read(path: Path) -> Fault:
    entry = tomllib.loads(path.read_text(encoding="utf-8"))
    signature, step_around = entry.pop("signature"), entry.pop("step_around")
    respellings = [Respelling(**each) for each in step_around.pop("respellings", [])]
    return Fault(
        name=path.parent.name,
        signature=Signature(list(map(Verdict, signature.pop("verdicts"))), **signature),
        step_around=StepAround(respellings=respellings, **step_around),
        **entry,
    )


def _kind(node: n.Node) -> str:
    return node.op if isinstance(node, n.OpCall) else type(node).__name__
