"""A program as text for real Relay, which needs no lowering: only what its parser lacks changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kit.backends.operator_rewrites import OperatorRewrite, in_relay
from kit.ir import nodes as n
from kit.ir.module import DataDefinition, Module
from kit.ir.names import NameSupply
from kit.ir.printer import listing
from kit.ir.traverse import rewrite
from kit.ir.types import DataType, RefType, Type, TypeParam, map_components
from kit.ops import OPERATORS
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class RelayText:
    text: str
    #: Relay's parser has no ref types. If the program writes any, this ADT stands in for them,
    #: and the script puts the real ones back before types are inferred.
    ref_stand_in: str | None


def relay_text(
    program: TypedProgram, operator_rewrites: Sequence[OperatorRewrite] = (), input_prefix: str = ""
) -> RelayText:
    """`input_prefix` goes before the name of each of `main`'s parameters."""
    writer = _Writer(program, operator_rewrites, input_prefix)
    module = program.module
    functions = {name: rewrite(each, writer.node) for name, each in module.functions.items()}
    data_types = {name: writer.data(each) for name, each in module.data_types.items()}
    stand_in = writer.stand_in if writer.wrote_ref_type else None
    if stand_in:
        data_types = {stand_in: DataDefinition(stand_in, (TypeParam("A"),), {}), **data_types}
    return RelayText(listing(Module(functions, data_types)).text, stand_in)


class _Writer:
    def __init__(
        self, program: TypedProgram, operator_rewrites: Sequence[OperatorRewrite], input_prefix: str
    ) -> None:
        self.program = program
        self.operator_rewrites = operator_rewrites
        self.input_prefix = input_prefix
        self.variables: dict[n.Var, n.Var] = {}
        self.wrote_ref_type = False
        names = NameSupply()
        *_, self.stand_in = map(names.fresh, [*program.module.data_types, "Ref"])

    def type(self, type_: Type) -> Type:
        type_ = map_components(type_, self.type)
        if isinstance(type_, RefType):
            self.wrote_ref_type = True
            return DataType(self.stand_in, (type_.value,))
        return type_

    def data(self, data: DataDefinition) -> DataDefinition:
        cases = {name: tuple(map(self.type, fields)) for name, fields in data.constructors.items()}
        return replace(data, constructors=cases)

    def node(self, original: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var(name, annotation):
                prefix = self.input_prefix if node in self.program.main.params else ""
                self.variables[node] = n.Var(prefix + name, annotation and self.type(annotation))
                return self.variables[node]
            case n.Constant(type_) if not type_.size:  # TVM cannot load one from the metadata.
                return n.OpCall("zeros", (), {"shape": type_.shape, "dtype": type_.dtype})
            case n.Local(var):
                return n.Local(self.variables[var])
            case n.Function(result_annotation=annotation) if annotation:
                return replace(node, result_annotation=self.type(annotation))
            case n.OpCall() if isinstance(original, n.OpCall):
                call = replace(node, attrs=_spelled_out(node))
                if covering := [
                    x for x in self.operator_rewrites if x.covers(original, self.program)
                ]:
                    types = [self.program.types[arg] for arg in original.args]
                    return in_relay(covering, call, types, self.program.types[original])
                return call
        return node


def _spelled_out(call: n.OpCall) -> dict[str, n.AttrValue]:
    attributes = OPERATORS[call.op].attributes if call.op in OPERATORS else {}
    return call.attrs | {
        name: attribute.for_none
        for name, attribute in attributes.items()
        if attribute.for_none is not None and call.attrs.get(name, attribute.default) is None
    }
