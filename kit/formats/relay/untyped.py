"""Relay text that uses operators or attributes that the kit does not implement.

The kit cannot type, lower or evaluate such a program, but a TVM with Relay can run it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from kit import ops
from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import relay_script
from kit.draw.flow import data_flow
from kit.draw.parts import Scene
from kit.formats.relay.program import RELAY, Program, relay_excerpt
from kit.formats.subject import Subject, constructs_of
from kit.formats.traits import Traits
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.ir.span import ProgramError, Source
from kit.ir.types import FLOATS, TensorType, Type, TypeParam, walk_type
from kit.ops.checks import Unimplemented, UnknownOperator
from kit.semantics import prelude
from kit.semantics.input_comment import read_input_comment
from kit.semantics.inputs import Inputs
from kit.semantics.typed import TypedProgram

#: The operators of TVM 0.19, except any that access its runtime or call external code.
_OTHER_OPERATORS = frozenset(files(__package__).joinpath("relay_operators.txt").read_text().split())


def with_declared_types(module: Module, sets: tuple[Inputs, ...], name: str) -> TypedProgram:
    """Type the constants and annotated variables. Other nodes get a nameless type parameter."""
    types: dict[n.Node, Type] = defaultdict(lambda: TypeParam(""))
    for node in module.walk():
        match node:
            case n.Var(annotation=type_) | n.Constant(type=type_) if type_:
                types[node] = type_
    return TypedProgram(module, types, sets, name)


def relay_subject(text: str, name: str = "<text>") -> Program | UntypedRelay:
    """Return a `Program` if the kit can type the text, and an `UntypedRelay` otherwise."""
    try:
        return Program.from_text(text, name)
    except ProgramError as error:
        if not isinstance(gap := error.__cause__, Unimplemented):
            raise
        place = f"line {error.span.line}: " if error.span else ""
        reason = f"the kit lacks {gap.name}" if isinstance(gap, UnknownOperator) else gap
    return UntypedRelay.from_text(text, name, f"{place}{reason}")


@dataclass(frozen=True, eq=False, repr=False)
class UntypedRelay(Subject):
    name: str
    input_sets: tuple[Inputs, ...]
    unread: str
    partly_typed: TypedProgram

    form = RELAY
    language = "relay"

    @classmethod
    def from_text(cls, text: str, name: str, unread: str) -> UntypedRelay:
        module = prelude.link(parse_module(text, name, prelude.prelude().data_types.values()))
        if "main" not in module.functions:
            raise ProgramError(f"{name} has no @main")
        for param in module.functions["main"].params:
            if not isinstance(param.annotation, TensorType):
                reason = f"%{param.name} is an input of @main, so it needs a tensor type"
                raise ProgramError(reason, param.span)
        for node in module.walk():
            if isinstance(node, n.OpCall) and node.op not in _OTHER_OPERATORS:
                try:
                    ops.lookup(node.op)
                except ops.Mistyped as error:
                    raise ProgramError(str(error), node.span) from None
        input_sets = read_input_comment(Source(name, text))
        return cls(name, input_sets, unread, with_declared_types(module, input_sets, name))

    @property
    def input_types(self) -> dict[str, TensorType]:
        return self.partly_typed.input_types

    def why_untranslatable(self, inputs: Inputs) -> str:
        return self.unread

    @property
    def constructs(self) -> frozenset[str]:
        return constructs_of(self.partly_typed)

    @property
    def traits(self) -> Traits:
        declared = (part for type_ in self.partly_typed.types.values() for part in walk_type(type_))
        dtypes = {part.dtype for part in declared if isinstance(part, TensorType)}
        calls = (node for node in self.partly_typed.module.walk() if isinstance(node, n.OpCall))
        dtypes |= {str(value) for call in calls for value in call.attrs.values()}
        return Traits(frozenset(dtypes.intersection(FLOATS)))

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        if not build.needs_relay:
            raise Unsupported(f"Only the relay-* targets can run this program: {self.unread}")
        arguments = [[inputs[name] for name in self.input_types] for inputs in input_sets]
        return relay_script(self.partly_typed, build, arguments, Dialect.of(release))

    def astext(self) -> str:
        return replace(self.partly_typed, input_sets=self.input_sets).astext()

    def scene(self) -> Scene:
        return data_flow(self.partly_typed)

    def excerpt(self) -> str:
        return relay_excerpt(self.partly_typed)

    @property
    def node_count(self) -> int:
        return self.partly_typed.summary.nodes

    def __repr__(self) -> str:
        return f"<{self.name}: Relay, untyped ({self.unread})>"
