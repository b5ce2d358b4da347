"""A PyTorch model, which each TVM imports itself and which is checked against eager PyTorch."""

import base64
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from kit import limits
from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import EntryPoint, module_script, shortest_array
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.formats.forms import Form, Forms
from kit.formats.imported import ImportedModel
from kit.formats.torch.drawing import ModelDrawing
from kit.formats.torch.eager import Eager
from kit.formats.torch.expected import EagerAnswer, ask
from kit.formats.torch.graph import TorchGraph, with_imports
from kit.formats.traits import Traits
from kit.ir.types import ANY, TensorType
from kit.ops.tensor import Array
from kit.semantics.extra_inputs import with_extra_sets
from kit.semantics.inputs import Inputs, seeded
from kit.semantics.interpreter import Evaluation
from kit.workers.supervisor import CancelCheck, Failure

PYTHON = Form("torch", ".py")
_SHOWN_ELEMENTS = 16
_UNREGISTERED = re.compile(r"'_OpNamespace' '(?!aten')(\w+)' object has no attribute '(\w+)'")
_RESTORING_META = """\
for node in program.graph.nodes:
    if isinstance(node.meta.get("val"), torch.Tensor):
        node.meta["tensor_meta"] = node.meta["val"]
"""


@dataclass(frozen=True, eq=False, repr=False)
class TorchModel(ImportedModel):
    name: str
    graph: TorchGraph
    #: The inputs with which it was exported.
    example: Inputs
    #: The user's `.pt2` file, which TVM is then given in place of the graph's source.
    archive: bytes | None = None
    input_sets: tuple[Inputs, ...] = ()
    _answers: dict[Hashable, EagerAnswer] = field(default_factory=dict)

    form = Form("pt2", ".pt2")
    framework = oracle = "PyTorch"
    package = "torch"

    @classmethod
    def of(cls, model: bytes | str, name: str, check_cancel: CancelCheck = lambda: None) -> Self:
        """Read a `.pt2` file, or source that defines `program`. Either may run any code."""
        try:
            read = Eager(model, check_cancel).read()
        except Failure as failure:
            raise InputError(f"PyTorch cannot load {name}: {failure.message}") from None
        return cls.described(*read, name, model if isinstance(model, bytes) else None)

    @classmethod
    def described(
        cls, graph: TorchGraph, example: Sequence[Array], name: str, archive: bytes | None = None
    ) -> Self:
        if not graph.forward.outputs:
            raise InputError(f"{name} returns no tensor")
        types = {name: graph.types[name] for name in graph.forward.parameters}
        if len(example) == len(types):
            return cls(name, graph, dict(zip(types, example, strict=True)), archive)
        return cls(name, graph, seeded(name, types, lambda _: True), archive)

    def with_example(self) -> Self:
        """Return a copy that runs on its example alone."""
        return self.with_inputs((self.example,))

    @property
    def input_types(self) -> dict[str, TensorType]:
        return {name: self.graph.types[name] for name in self.graph.forward.parameters}

    @property
    def input_check(self) -> Callable[[Inputs], None]:
        return self._check_fit

    @cached_property
    def seeded_sets(self) -> tuple[Inputs, ...]:
        """The example, and for a small model other floats, since examples are often all zeros."""

        def expected(inputs: Inputs) -> Evaluation | None:
            answer = self._answer(inputs)
            return answer.expected if inputs is self.example or not answer.met_nan else None

        if sum(array.size for array in self.graph.weights.values()) > limits.EXTRA_INPUT_ELEMENTS:
            return (self.example,)
        # PyTorch wraps around where TVM's integer overflow is undefined.
        integers = [name for name, array in self.example.items() if array.dtype.kind in "iu"]
        return with_extra_sets(self.example, expected, integers, knows_undefined=False)

    def expected(self, inputs: Inputs, check_cancel: CancelCheck) -> Evaluation | None:
        return self._answer(inputs, check_cancel).expected

    def why_untranslatable(self, inputs: Inputs) -> str:
        return self._answer(inputs).why or "it is a PyTorch model"

    def why_invalid(self, inputs: Inputs) -> str | None:
        answer = self._answer(inputs)
        return answer.why if answer.is_invalid else self._why_undecomposable

    def why_unfit_as_a_sample(self, is_standard: bool) -> str | None:
        """Say why a failure might not be TVM's. `is_standard` is whether PyTorch tests it so."""
        answer = self._answer(self.example)
        if answer.met_nan and not is_standard:
            return "An operator returns NaN, so the inputs may be outside its domain"
        return answer.why if answer.is_invalid else None

    def declared_gap(self, refusal: str) -> str | None:
        if custom := _UNREGISTERED.search(refusal):
            return f"The custom operator {custom[1]}.{custom[2]} is not registered beside TVM"
        return super().declared_gap(refusal)

    def prepared_outputs(self, inputs: Inputs) -> Sequence[Array] | None:
        try:
            ordered = {name: inputs[name] for name in self.input_types}
            return self._eager().run([ordered], decomposed=True).outputs
        except Failure:
            return None

    def decomposed(self) -> TorchGraph | None:
        """Return the graph that TVM's importer converts, unless PyTorch fails to make it."""
        try:
            return self._eager().read(decomposed=True)[0]
        except (Failure, InputError):
            return None

    def values(self, inputs: Inputs) -> dict[str, Array]:
        """Return what each call of `forward` returns, or nothing if PyTorch fails."""
        forward = self.graph.forward
        names = tuple(name for call in forward.calls for name in call.used_results)
        watched = replace(self.graph, forward=replace(forward, outputs=names))
        try:
            outputs = TorchModel(self.name, watched, inputs)._eager().run([inputs]).outputs
        except Failure:
            return {}
        return dict(zip(names, outputs, strict=True)) if len(outputs) == len(names) else {}

    @cached_property
    def traits(self) -> Traits:
        dtypes = (type_.dtype.partition("_")[0] for type_ in self.graph.types.values())
        floats = frozenset(dtype for dtype in dtypes if "float" in dtype)
        return Traits(floats, depends_on_release=True, framework=self.framework, returns_tuple=True)

    @property
    def constructs(self) -> frozenset[str]:
        return frozenset(call.title for call in self.graph.forward.calls)

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        if build.needs_relay:
            raise Unsupported("Relay has no importer for the programs of torch.export")
        dialect = Dialect.of(release)
        repair = _RESTORING_META * dialect.release.needs_tensor_meta
        return module_script(
            self._loading + repair if self.archive else self._source,
            build,
            [[inputs[name] for name in self.input_types] for inputs in input_sets],
            dialect,
            entry=EntryPoint(returns_any=True, importer=self.package),
        )

    def readable(self) -> str:
        zeros = {
            name: f"torch.zeros({array.shape}, dtype=torch.{self.graph.types[name].dtype})"
            for name, array in self.example.items()
        }
        return self.graph.source(shortest_array, zeros)

    def astext(self) -> str:
        return self._text(shortest_array)

    def excerpt(self) -> str:
        def abridged(array: Array) -> str:
            return shortest_array(array) if array.size <= _SHOWN_ELEMENTS else f"... {array.shape}"

        return self._text(abridged).strip()

    def forms(self) -> Forms:
        return super().forms() | {self.form: self._saved, PYTHON: self.astext}

    def scene(self) -> Scene:
        return ModelDrawing(self.graph, self._types).scene

    @property
    def node_count(self) -> int:
        forward = self.graph.forward
        return 1 + len(forward.parameters) + len(self.graph.weights) + len(forward.calls)

    def __repr__(self) -> str:
        return f"<{self.name}: PyTorch with {len(self.graph.forward.calls)} operators>"

    def _text(self, code: Callable[[Array], str]) -> str:
        examples = {name: f"torch.tensor({code(array)})" for name, array in self.example.items()}
        return with_imports(self.graph.source(code, examples))

    @cached_property
    def _source(self) -> str:
        return with_imports(self.readable())

    @cached_property
    def _loading(self) -> str:
        content = base64.b64encode(self.archive or b"").decode()
        loading = f'program = torch.export.load(io.BytesIO(base64.b64decode("{content}")))\n'
        return f"import base64\nimport io\nimport torch\n\n{loading}"

    @cached_property
    def _types(self) -> dict[str, TensorType]:
        """An edit may have changed the calls' types, so an edited model is run to learn them."""
        values = {} if self.archive else self.values(self.example)
        seen = {name: TensorType(array.shape, array.dtype.name) for name, array in values.items()}
        given = (*self.graph.forward.parameters, *self.graph.weights)
        return seen | {k: v for k, v in self.graph.types.items() if self.archive or k in given}

    @cached_property
    def _why_undecomposable(self) -> str | None:
        """TVM's importer starts by calling PyTorch, whose failure there is not TVM's."""
        try:
            self._eager().ask("oracle_probe", "decompose")
        except Failure as failure:
            return f"PyTorch cannot decompose it ({failure.message.splitlines()[0]})"
        return None

    def _saved(self) -> bytes:
        try:
            return self.archive or Eager(self.astext()).archive()
        except Failure as failure:
            raise InputError(f"PyTorch cannot save {self.name}: {failure.message}") from None

    def _check_fit(self, inputs: Inputs) -> None:
        for name, wanted in self.input_types.items():
            actual = TensorType(inputs[name].shape, inputs[name].dtype.name)
            pairs = zip(wanted.shape, actual.shape, strict=False)
            if wanted.rank != actual.rank or any(a not in (b, ANY) for a, b in pairs):
                raise InputError(f"{name} must be {wanted}, but it is {actual}")

    def _eager(self, check_cancel: CancelCheck = lambda: None) -> Eager:
        return Eager(self.archive or self._source, check_cancel)

    def _answer(self, inputs: Inputs, check_cancel: CancelCheck = lambda: None) -> EagerAnswer:
        ordered = {name: inputs[name] for name in self.input_types}
        key = tuple((array.shape, array.tobytes()) for array in ordered.values())
        if key not in self._answers:
            self._answers[key] = ask(self._eager(check_cancel), ordered, self.graph)
        return self._answers[key]
