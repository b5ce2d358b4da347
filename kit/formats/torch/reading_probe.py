"""A probe that describes an exported program as the data of `graph.py`."""

from __future__ import annotations

import keyword
import operator
import re
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

if TYPE_CHECKING:
    from kit.formats.torch.oracle_probe import array_of, program_in

#: `torch.export` adds these checks again when it exports the source.
IMPLIED = ("aten._assert_tensor_metadata.default",)


def describe(folder: str, taken: list[str], decomposed: bool = False) -> dict[str, Any]:
    return described(program_in(folder, decomposed), folder, taken)


def described(program: Any, folder: str, taken: list[str]) -> dict[str, Any]:
    """Return the graph and its types, and save the weights and the example inputs in `folder`."""
    given = program
    graphs = [part.graph for part in program.graph_module.modules()]
    schemas = (getattr(node.target, "_schema", None) for graph in graphs for node in graph.nodes)
    if any(schema and schema.is_mutable for schema in schemas):
        program = program.run_decompositions({})  # This only removes the changes in place.
    reader = FunctionReader(program.graph_module, taken)
    stored = {**program.state_dict, **program.constants}
    parameters, weights = [], {}
    for spec, node in zip(program.graph_signature.input_specs, reader.placeholders):  # noqa: B905
        if spec.kind.name != "USER_INPUT":
            weights[reader.name(node)] = array_of(stored[spec.target])
        elif isinstance(node.meta.get("val"), torch.Tensor):
            parameters.append(reader.name(node))
        elif not hasattr(spec.arg, "value"):
            return {"refusal": f"its argument {spec.arg.name} is a dynamic number, not a tensor"}
        else:
            reader.literals[node] = reader.code(spec.arg.value)
    forward = reader.function("forward", parameters)
    kinds = [spec.kind.name for spec in program.graph_signature.output_specs]
    forward["outputs"] = [
        name for at, name in enumerate(forward["outputs"]) if kinds[at] == "USER_OUTPUT"
    ]
    forward["outputs"] = [name for name in forward["outputs"] if name != "None"]
    leaves = torch.utils._pytree.tree_leaves(given.example_inputs)
    examples = [array_of(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)]
    np.savez(f"{folder}/arrays.npz", *weights.values(), *examples)
    return {"forward": forward, "weights": list(weights), "types": reader.types}


class FunctionReader:
    def __init__(self, module: Any, taken: list[str]) -> None:
        self.module, self.taken = module, taken
        self.placeholders = module.graph.find_nodes(op="placeholder")
        self.names: dict[Any, str] = {}
        #: The code of each input that was fixed at export, and of each function.
        self.literals: dict[Any, str] = {}
        #: The shape and dtype of each tensor. A symbolic extent is None.
        self.types: dict[str, Any] = {}

    def name(self, node: Any, hint: str = "") -> str:
        if node not in self.names:
            name = re.sub(r"\W", "_", hint or node.name, flags=re.ASCII)
            while name in self.taken or keyword.iskeyword(name) or name in self.names.values():
                name += "_"
            self.names[node] = name
            if isinstance(value := node.meta.get("val"), torch.Tensor):
                shape = [extent if isinstance(extent, int) else None for extent in value.shape]
                self.types[name] = shape, str(value.dtype).replace("torch.", "")
        return self.names[node]

    def function(self, name: str, parameters: list[str]) -> dict[str, Any]:
        calls = []
        for node in self.module.graph.find_nodes(op="get_attr"):
            self.literals[node] = self.name(node)
        for node in self.module.graph.nodes:
            is_new = node.op == "call_function" and node not in self.names
            if is_new and str(node.target) not in IMPLIED:
                calls.append(self.call(node))
        results = torch.utils._pytree.tree_leaves(self.module.graph.output_node().args)
        outputs = [self.code(result).lstrip("$") for result in results]
        return {"name": name, "parameters": parameters, "calls": calls, "outputs": outputs}

    def call(self, node: Any) -> dict[str, Any]:
        keywords = [f"{key}={self.code(value)}" for key, value in node.kwargs.items()]
        arguments = ", ".join([*map(self.code, node.args), *keywords])
        value, users = node.meta.get("val"), list(node.users)
        unpacks = isinstance(value, (tuple, list))
        unpacks = unpacks and all(user.target is operator.getitem for user in users)
        if unpacks:
            results = ["_"] * len(value)
            for user in users:
                at = user.args[1]
                if results[at] == "_":
                    results[at] = self.name(user, f"{node.name}_{at}")
                self.names[user] = results[at]
        else:
            results = [self.name(node)] if users or value is not None else []
        stack = node.meta.get("nn_module_stack", {}).values()
        return {
            "operator": operator_name(node.target),
            "arguments": arguments,
            "named": self.named(node),
            "results": results,
            "unpacks": unpacks,
            "modules": [
                [" ".join(path.split()), str(kind).rpartition(".")[2]]
                for path, kind in stack
                if path and not path.startswith("_empty_nn_module_stack")
            ],
            "functions": [
                self.inner(given) for given in node.all_input_nodes if given.op == "get_attr"
            ],
        }

    def named(self, node: Any) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, torch.fx.Node):
                return None if value in self.literals else {"name": self.name(value)}
            if isinstance(value, (list, tuple)):
                return list(map(plain, value))
            is_plain = isinstance(value, (int, float, type(None)))
            return value if is_plain else str(value).replace("torch.", "")

        parameters = node.target._schema.arguments if hasattr(node.target, "_schema") else ()
        given = {parameter.name: parameter.default_value for parameter in parameters}
        given.update(zip(given, node.args), **node.kwargs)  # noqa: B905
        return {"input" if name == "self" else name: plain(given[name]) for name in given}

    def inner(self, node: Any) -> dict[str, Any]:
        reader = FunctionReader(getattr(self.module, node.target), self.taken)
        return reader.function(self.name(node), list(map(reader.name, reader.placeholders)))

    def code(self, value: Any) -> str:
        if isinstance(value, torch.fx.Node):
            return self.literals.get(value) or f"${self.name(value)}"
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self.code, value))
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, float) and not np.isfinite(value):
            return f'float("{value}")'
        return repr(str(value) if isinstance(value, torch.device) else value).replace("$", r"\x24")


def operator_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target) if target.namespace == "aten" else f"torch.ops.{target}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.name()}"
    return f"{target.__module__.lstrip('_')}.{target.__name__}".replace("builtins.", "")
