"""A model's calls of ATen operators, and the Python source that makes those calls."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kit.ir.types import ANY, TensorType
from kit.ops.tensor import Array

UNUSED = "_"
_OPERAND = re.compile(r"\$(\w+)")
_IMPORTS = {
    **{name: f"import {name}" for name in ("base64", "io", "math", "operator")},
    "np": "import numpy as np",
    "torch": "import torch",
}
#: The names that a model's source uses for itself.
OWN_NAMES = (*_IMPORTS, "aten", "float", "self", UNUSED)


@dataclass(frozen=True)
class TorchCall:
    #: The function, as the source spells it: `aten.add.Tensor`.
    operator: str
    #: Python code, in which `$name` stands for an operand.
    arguments: str
    #: The names of its results. A call that only checks something has none.
    results: tuple[str, ...]
    #: Whether the operator returns a sequence, even if that has one item.
    unpacks: bool = False
    #: The path and the class of each submodule that was running, outermost first.
    modules: tuple[tuple[str, str], ...] = ()
    #: The functions that it is given, such as the branches of `cond`. They capture nothing.
    functions: tuple[TorchFunction, ...] = ()
    #: Its arguments by name as they were read, with defaults. An operand is `{"name": name}`.
    named: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, described: dict[str, Any]) -> TorchCall:
        parts: dict[str, Any] = {
            "results": tuple(described["results"]),
            "modules": tuple(map(tuple, described["modules"])),
            "functions": tuple(map(TorchFunction.of, described["functions"])),
        }
        return cls(**described | parts)

    @cached_property
    def operands(self) -> list[str]:
        return _OPERAND.findall(self.arguments)

    @property
    def used_results(self) -> list[str]:
        return [name for name in self.results if name != UNUSED]

    @property
    def title(self) -> str:
        """The operator without its default overload: `aten.relu`, but `aten.sum.dim_IntList`."""
        return self.operator.removeprefix("torch.ops.").removesuffix(".default")

    @property
    def origin(self) -> str:
        """The innermost submodule, as in `layer1.0.conv1 (Conv2d)`, or "" for the model itself."""
        return "{} ({})".format(*self.modules[-1]) if self.modules else ""

    def arguments_with(self, code: Mapping[str, str]) -> str:
        """Return the arguments with these operands replaced."""
        return _OPERAND.sub(lambda found: code.get(found[1], found[0]), self.arguments)

    def lines(self, spelling: Callable[[str], str]) -> Iterator[str]:
        for function in self.functions:
            yield from function.lines()
        arguments = _OPERAND.sub(lambda found: spelling(found[1]), self.arguments)
        targets = ", ".join(self.results) + "," * (self.unpacks and len(self.results) == 1)
        comment = f"  # {self.origin}" * bool(self.modules)
        yield f"{targets}{' = ' * bool(targets)}{self.operator}({arguments}){comment}"


@dataclass(frozen=True)
class TorchFunction:
    name: str
    parameters: tuple[str, ...]
    calls: tuple[TorchCall, ...]
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, described: dict[str, Any]) -> TorchFunction:
        calls = tuple(map(TorchCall.of, described["calls"]))
        parameters, outputs = (tuple(described[part]) for part in ("parameters", "outputs"))
        return cls(described["name"], parameters, calls, outputs)

    def lines(self, attributes: Mapping[str, object] | None = None) -> Iterator[str]:
        """Yield its source. With `attributes`, it is a method, and reads those from `self`."""

        def spelling(name: str) -> str:
            return f"self.{name}" if attributes and name in attributes else name

        is_method = attributes is not None
        yield f"def {self.name}({', '.join(['self'] * is_method + [*self.parameters])}):"
        yield from (f"    {line}" for call in self.calls for line in call.lines(spelling))
        comma = "," * (len(self.outputs) == 1 and not is_method)
        yield f"    return {', '.join(map(spelling, self.outputs))}{comma}"


@dataclass(frozen=True, eq=False)
class TorchGraph:
    """A whole model. No call changes an operand, so calls that nothing reads can be dropped."""

    forward: TorchFunction
    #: The parameters, buffers and constants. A dtype that NumPy lacks is held as float32.
    weights: Mapping[str, Array] = field(default_factory=dict)
    #: The types of the inputs and weights, and of the tensors that calls return if those are known.
    types: Mapping[str, TensorType] = field(default_factory=dict)

    def source(self, tensor_code: Callable[[Array], str], examples: Mapping[str, str]) -> str:
        """Return statements that end by defining `program`. `examples` has each input's code."""
        body = list(self.forward.lines(self.weights))
        if self.weights:
            buffers = (
                f'    self.register_buffer("{name}", {self._tensor(name, tensor_code(array))})'
                for name, array in self.weights.items()
            )
            body = ["def __init__(self):", "    super().__init__()", *buffers, "", *body]
        indented = textwrap.indent("\n".join(body), "    ")
        example = ", ".join(examples.values()) + "," * (len(examples) == 1)
        return (
            f"aten = torch.ops.aten\n\n\nclass Model(torch.nn.Module):\n{indented}\n\n\n"
            f"example = ({example})\n"
            f"program = torch.export.export(Model(), example{self._dynamic_shapes})\n"
        )

    def _tensor(self, name: str, array_code: str) -> str:
        dtype = self.types[name].dtype
        narrowing = f", dtype=torch.{dtype}" * (dtype != self.weights[name].dtype.name)
        return f"torch.tensor({array_code}{narrowing})"

    @property
    def _dynamic_shapes(self) -> str:
        shapes = [self.types[name].shape for name in self.forward.parameters]
        if not any(ANY in shape for shape in shapes):
            return ""
        axes = (
            ", ".join(
                f"{at}: torch.export.Dim.AUTO" for at, size in enumerate(shape) if size == ANY
            )
            for shape in shapes
        )
        return f", dynamic_shapes=[{', '.join(f'{{{listed}}}' for listed in axes)}]"


def with_imports(source: str) -> str:
    """Return a model's source as a file that runs by itself."""
    lines = [line for name, line in _IMPORTS.items() if f"{name}." in source]
    return "\n".join([*lines, "", source])
