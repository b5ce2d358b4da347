"""A typed Relay program, which can be drawn, lowered, run and saved."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from kit import backends
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.lowering import PLAIN, symbolic_draft, symbols_of
from kit.backends.script import script_for
from kit.backends.styles.names import checked_style
from kit.draw.flow import data_flow
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.formats.forms import RELAX, Form, Forms
from kit.formats.subject import Subject, constructs_of
from kit.generator.assemble import assemble
from kit.generator.choices import Policy
from kit.generator.settings import Settings
from kit.ir.metadata import Metadata
from kit.ir.printer import VERSION_LINE
from kit.ir.types import ANY
from kit.semantics.inputs import GivenInputs, Inputs, input_sets_for
from kit.semantics.typed import TypedProgram

RELAY, TYPES, AST = Form("relay", ".relay"), Form("types", ".types.relay"), Form("ast", ".txt")


@dataclass(frozen=True, eq=False, repr=False)
class Program(TypedProgram, Subject):
    #: The text that the program was parsed from, with its comments. An altered copy has none.
    written: str = field(default="", init=False)

    is_external = False
    form = RELAY
    language = "relay"

    @classmethod
    def generated(cls, seed: int, settings: Settings, policy: Policy) -> Self:
        generated = assemble(settings, policy)
        return cls.from_module(generated.module, generated.input_sets, f"seed-{seed}")

    @classmethod
    def from_text(cls, text: str, name: str = "<text>", metadata: Metadata | None = None) -> Self:
        program = super().from_text(text, name, metadata)
        object.__setattr__(program, "written", "" if metadata else text)
        return program

    @property
    def node_count(self) -> int:
        return self.summary.nodes

    def relax(self, style: str | Collection[str] = ()) -> str:
        """Return the program lowered to a TVMScript module, in the named styles if any."""
        try:
            return backends.relax_module(self, build=replace(PLAIN, style=checked_style(style)))
        except backends.Unsupported as reason:
            raise InputError(f"{self.name} cannot be lowered to Relax: {reason}") from None

    def inputs(self, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
        return input_sets_for(self, given)

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        return script_for(self, build, input_sets, release)

    def relax_for(self, build: Build, release: str | None) -> str | None:
        if build.needs_relay:
            return None
        return backends.relax_module(self, Dialect.of(release), build)

    def reading_at(self, inputs: Inputs) -> "Program":
        """Return the program itself or, for one of `resized_inputs`, its instance of that size."""
        extents = (
            pair
            for name, type_ in self.input_types.items()
            if inputs and name in inputs
            for pair in zip(type_.shape, np.shape(inputs[name]), strict=False)
        )
        if all(own in (given, ANY) for own, given in extents) or not (symbols := symbols_of(self)):
            return self
        return cast(Program, symbols.instance_for(inputs) or self)

    def resized_inputs(self, inputs: Inputs) -> list[Inputs]:
        symbols = symbols_of(self)
        return list(symbols.resized(inputs)) if symbols else []

    def takes_other_sizes(self, build: Build, release: str | None) -> bool:
        return symbolic_draft(self, Dialect.of(release), build) is not None

    @cached_property
    def constructs(self) -> frozenset[str]:
        return constructs_of(self)

    def scene(self) -> Scene:
        return data_flow(self)

    def excerpt(self) -> str:
        return relay_excerpt(self)

    def forms(self) -> Forms:
        texts: Forms = {RELAY: self.astext, TYPES: self.typed_text, AST: self.ast}
        return texts | {RELAX: self.relax} | super().forms()


def relay_excerpt(program: TypedProgram) -> str:
    return program.astext(show_meta_data=False).removeprefix(VERSION_LINE).strip()
