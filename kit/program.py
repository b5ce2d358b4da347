"""A program as users hold it: it can be drawn, lowered, run and saved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from kit import backends
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import script_for
from kit.draw.flow import data_flow
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.forms import Form
from kit.semantics.inputs import GivenInputs, Inputs, input_sets_for
from kit.semantics.typed import TypedProgram
from kit.subject import Subject, constructs_of


@dataclass(frozen=True, eq=False, repr=False)
class Program(TypedProgram, Subject):
    as_given = False
    form = Form.RELAY

    def relax(self) -> str:
        """The program as a TVMScript module."""
        try:
            return backends.relax_module(self)
        except backends.Unsupported as reason:
            raise InputError(f"{self.name} cannot be lowered to Relax: {reason}") from None

    def inputs(self, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
        return input_sets_for(self, given)

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        return script_for(self, build, input_sets, release)

    def relax_for(self, build: Build, release: str | None) -> str | None:
        if build.needs_relay:
            return None
        return backends.relax_module(self, Dialect.of(release), build.respellings)

    def reading_at(self, inputs: Inputs) -> Self:
        return self

    @property
    def constructs(self) -> frozenset[str]:
        return constructs_of(self)

    def scene(self) -> Scene:
        return data_flow(self)

    def texts(self) -> Mapping[Form, Callable[[], str]]:
        return {
            Form.RELAY: self.astext,
            Form.TYPES: self.typed_text,
            Form.AST: self.ast,
            Form.RELAX: self.relax,
            Form.DOT: self.dot,
            Form.SVG: self.svg,
        }
