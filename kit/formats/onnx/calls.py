"""The calls of an ONNX model, which are the nodes of its main graph."""

import copy
from functools import cached_property
from typing import Any

from kit.formats.model_calls import ModelCalls, ModelTensor
from kit.formats.onnx.graph import fixed_values, graph_inputs, read_by, schemas_of, shape_arithmetic
from kit.formats.onnx.model import OnnxModel
from kit.semantics.inputs import Inputs


class NodeCalls(ModelCalls):
    def __init__(self, model: OnnxModel, inputs: Inputs) -> None:
        self._model, self._inputs = model, inputs
        self._graph = model.proto.graph
        self._used = {name for node in self._graph.node for name in read_by(node)}
        self._used.update(output.name for output in self._graph.output)
        self.operators = [node.op_type for node in self._graph.node]

    def facts(self, at: int) -> dict[str, Any] | None:
        """A name that only another opset's form of the operator has is None."""
        from onnx import defs, helper

        node, tensors = self._graph.node[at], self._tensors
        versions = {opset.domain: opset.version for opset in self._model.proto.opset_import}
        opset = versions.get(node.domain, 1)
        is_known = tensors.keys() >= {*filter(None, (*node.input, *node.output))}
        if not (is_known and defs.has(node.op_type, opset, node.domain)):
            return None
        named: dict[str, Any] = {}
        for form in schemas_of(node.op_type):
            named |= dict.fromkeys([*form.attributes, *(given.name for given in form.inputs)])
        schema = defs.get_schema(node.op_type, opset, node.domain)
        defaults = [attribute.default_value for attribute in schema.attributes.values()]
        for attribute in (given for given in (*defaults, *node.attribute) if given.name):
            value = helper.get_attribute_value(attribute)
            is_text = isinstance(value, bytes)
            named[attribute.name] = value.decode(errors="replace") if is_text else value
        for parameter, name in zip(schema.inputs, node.input, strict=False):
            named[parameter.name] = tensors.get(name)
        args, results = (
            [tensors[name] for name in names if name]
            for names in (node.input, filter(self._used.__contains__, node.output))
        )
        return named | {"args": args, "results": results, "opset": opset}

    def first(self, count: int) -> OnnxModel | None:
        """Shape arithmetic is not output, since the importer holds its results as shapes."""
        nodes = (node for node in self._graph.node[:count] if node.op_type != "Constant")
        tensors = self._used - shape_arithmetic(self._graph)
        names = [name for node in nodes for name in node.output if name in tensors]
        return self._with_outputs(names, count) if names else None

    def _with_outputs(self, names: list[str], count: int) -> OnnxModel:
        from onnx import ValueInfoProto

        proto = copy.deepcopy(self._model.proto)
        del proto.graph.node[count:], proto.graph.output[:]
        proto.graph.output.extend(ValueInfoProto(name=name) for name in names)
        return OnnxModel(self._model.name, proto, (self._inputs,))

    @cached_property
    def _tensors(self) -> dict[str, ModelTensor]:
        """The values by name. With a sequence among them, the nodes' results are all left out."""
        from onnx import numpy_helper

        graph, fixed = self._graph, fixed_values(self._graph)
        given = (value.name for value in graph_inputs(graph))
        values = dict(zip(given, self._inputs.values(), strict=True))
        values |= {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
        names = [name for node in graph.node for name in node.output if name]
        results = self._with_outputs(names, len(graph.node)).outputs(self._inputs)
        values |= zip(names, results, strict=True) if len(results) == len(names) else ()
        return {name: ModelTensor(x, x.dtype.name, name in fixed) for name, x in values.items()}
