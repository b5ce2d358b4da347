"""The calls of a PyTorch model once it is decomposed, which is the importer's first step."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from kit.formats.model_calls import ModelCalls, ModelTensor
from kit.formats.torch.graph import TorchGraph
from kit.formats.torch.model import TorchModel
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs


class DecomposedCalls(ModelCalls):
    def __init__(self, graph: TorchGraph, inputs: Inputs, name: str) -> None:
        given = dict(zip(graph.forward.parameters, inputs.values(), strict=True))
        self._model, self._graph = TorchModel(name, graph, given, input_sets=(given,)), graph
        self._calls = graph.forward.calls
        self.operators = [call.title for call in self._calls]

    def facts(self, at: int) -> dict[str, Any] | None:
        call, types = self._calls[at], self._graph.types
        if not self._values.keys() >= {*call.operands, *call.used_results}:
            return None

        def resolved(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(resolved, given))
            if not isinstance(given, dict):
                return given
            if (name := given["name"]) not in types:
                return self._values[name].item()
            return ModelTensor(self._values[name], types[name].dtype, name in self._graph.weights)

        args, results = (
            [resolved({"name": name}) for name in names if name in types]
            for names in (call.operands, call.used_results)
        )
        named = {name: resolved(given) for name, given in call.named.items()}
        return named | {"args": args, "results": results}

    def first(self, count: int) -> TorchModel | None:
        graph, calls = self._graph, self._calls[:count]
        names = tuple(name for call in calls for name in call.used_results if name in graph.types)
        forward = replace(graph.forward, calls=calls, outputs=names)
        shorter = replace(self._model, graph=replace(graph, forward=forward), _answers={})
        return shorter if names else None

    @cached_property
    def _values(self) -> dict[str, Array]:
        inputs = self._model.example
        return {**self._graph.weights, **inputs, **self._model.values(inputs)}
