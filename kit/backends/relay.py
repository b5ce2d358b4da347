"""A program as text for real Relay. It is not lowered, only adapted to what Relay can parse."""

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
    #: Relay cannot parse ref types. If the program mentions any, this ADT replaces them, and the
    #: script restores the real types before type inference.
    ref_placeholder: str | None


def relay_text(
    program: TypedProgram, rewrites: Sequence[OperatorRewrite] = (), input_prefix: str = ""
) -> RelayText:
    """Print the program. `input_prefix` is put before the names of `main`'s parameters."""
    module, variables = program.module, dict[n.Var, n.Var]()
    ref_name = NameSupply(module.data_types).fresh("Ref")
    stand_in = None

    def adapt_type(type_: Type) -> Type:
        nonlocal stand_in
        type_ = map_components(type_, adapt_type)
        if isinstance(type_, RefType):
            stand_in = ref_name
            return DataType(ref_name, (type_.value,))
        return type_

    def adapt_data(data: DataDefinition) -> DataDefinition:
        cases = {name: tuple(map(adapt_type, fields)) for name, fields in data.constructors.items()}
        return replace(data, constructors=cases)

    def adapt(original: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var(name, annotation):
                prefix = input_prefix if node in program.main.params else ""
                variables[node] = n.Var(prefix + name, annotation and adapt_type(annotation))
                return variables[node]
            case n.Constant(type_) if not type_.size:  # TVM cannot load it from the metadata.
                return n.OpCall("zeros", (), {"shape": type_.shape, "dtype": type_.dtype})
            case n.Local(var):
                return n.Local(variables[var])
            case n.Function(result_annotation=annotation) if annotation:
                return replace(node, result_annotation=adapt_type(annotation))
            case n.OpCall() if isinstance(original, n.OpCall):
                call = replace(node, attrs=_explicit_attributes(node))
                if covering := [rule for rule in rewrites if rule.covers(original, program)]:
                    types = [program.types[arg] for arg in original.args]
                    return in_relay(covering, call, types, program.types[original])
                return call
        return node

    functions = {name: rewrite(function, adapt) for name, function in module.functions.items()}
    data_types = {name: adapt_data(data) for name, data in module.data_types.items()}
    if stand_in:
        data_types = {stand_in: DataDefinition(stand_in, (TypeParam("A"),), {}), **data_types}
    return RelayText(listing(Module(functions, data_types)).text, stand_in)


def _explicit_attributes(call: n.OpCall) -> dict[str, n.AttrValue]:
    attributes = OPERATORS[call.op].attributes if call.op in OPERATORS else {}
    return call.attrs | {
        name: attribute.for_none
        for name, attribute in attributes.items()
        if attribute.for_none is not None and call.attrs.get(name, attribute.default) is None
    }
