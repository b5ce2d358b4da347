"""An ONNX model, which each TVM imports itself and which is checked against ONNX's oracles."""

import base64
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import EntryPoint, module_script
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.formats.forms import Form, Forms
from kit.formats.imported import ImportedModel
from kit.formats.onnx.domains import stays_defined
from kit.formats.onnx.expected import OracleAnswer, ask, float_dtypes
from kit.formats.onnx.graph import graph_inputs, graph_scene, messages_in, tensor_type
from kit.formats.onnx.importers import importer_shapes, needs_decomposing
from kit.formats.onnx.oracles import RUNTIME, Oracles
from kit.formats.onnx.shapes import Shapes, candidate_shapes, check_fit
from kit.formats.onnx.text import exact_text
from kit.formats.traits import Traits
from kit.ir.names import NameSupply, identifier
from kit.ir.types import TensorType
from kit.ops.tensor import Array
from kit.semantics.extra_inputs import with_extra_sets
from kit.semantics.input_comment import write_input_comment
from kit.semantics.inputs import Inputs, seeded
from kit.semantics.interpreter import Evaluation
from kit.workers.supervisor import CancelCheck, Failure


@dataclass(frozen=True, eq=False, repr=False)
class OnnxModel(ImportedModel):
    name: str
    #: An `onnx.ModelProto` with all its weights loaded.
    proto: Any
    input_sets: tuple[Inputs, ...] = ()
    _answers: dict[Hashable, OracleAnswer] = field(default_factory=dict)

    form = Form("onnx", ".onnx")
    framework, package = "ONNX", "onnx"

    @classmethod
    def of(cls, proto: Any, name: str) -> Self:
        if not proto.graph.output:
            raise InputError(f"{name} is not an ONNX model, or its graph has no outputs")
        # External files would be looked up in whichever directory the worker runs in.
        if any(getattr(part, "external_data", None) for part in messages_in(proto)):
            raise InputError(f"{name} keeps weights in other files; load it from their folder")
        # Protobuf returns bytes for a string that is not UTF-8.
        if any(isinstance(text, bytes) for part in messages_in(proto) for text in _names_in(part)):
            raise InputError(f"{name} is corrupted: one of its names is not UTF-8")
        return cls(name, proto)

    @property
    def oracle(self) -> str:  # type: ignore[override]
        """ONNX Runtime, unless it turned out to lack a feature that the model uses."""
        answers = self._answers.values()
        return next((answer.oracle for answer in answers if answer.expected), RUNTIME)

    @property
    def input_types(self) -> dict[str, TensorType]:
        """The input types. One of unknown rank is listed as a scalar, but accepts any shape."""
        return {name: tensor_type(value) for name, value in self._parameters.items()}

    @property
    def input_check(self) -> Callable[[Inputs], None]:
        return partial(check_fit, self._parameters)

    def expected(self, inputs: Inputs, check_cancel: CancelCheck) -> Evaluation | None:
        return self._answer(inputs, check_cancel).expected

    def outputs(self, inputs: Inputs) -> Sequence[Array]:
        """Return the outputs of one run on either oracle, or nothing if both fail."""
        oracles = Oracles(self.proto, self._parameters)
        return next(
            iter(oracles.runtime([inputs]).outputs or oracles.reference([inputs]).outputs), ()
        )

    def with_inferred_outputs(self) -> "OnnxModel":
        """Declare the outputs' types afresh. Raises `InputError` if the model is not valid."""
        try:
            proto = Oracles(self.proto, self._parameters).with_inferred_outputs(self.input_sets[0])
        except Failure as failure:
            raise InputError(f"ONNX rejects the model: {failure.message}") from None
        return OnnxModel(self.name, proto, self.input_sets)

    def why_unfit_as_a_sample(self, is_standard: bool) -> str | None:
        """Say why a failure might not be TVM's. `is_standard` is whether ONNX gives the result."""
        [inputs] = self.input_sets
        answer = self._answer(inputs)
        if is_standard or answer.is_invalid:
            return self.why_invalid(inputs)
        if not answer.expected or answer.oracle != RUNTIME:
            return answer.why or f"{RUNTIME} cannot run the model"
        has_nan = any(np.isnan(tensor.data).any() for tensor in answer.expected.outputs)
        if has_nan or not stays_defined(Oracles(self.proto, self._parameters), inputs):
            return "The inputs are outside the operator's domain"
        return None

    def why_untranslatable(self, inputs: Inputs) -> str:
        return self._answer(inputs).why or "it is an ONNX model"

    def why_invalid(self, inputs: Inputs) -> str | None:
        answer = self._answer(inputs)
        return answer.why if answer.is_invalid else None

    @cached_property
    def traits(self) -> Traits:
        # Each release has its own importer, so releases may legitimately differ.
        return Traits(float_dtypes(self.proto), depends_on_release=True, framework=self.framework)

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        dialect = Dialect.of(release)
        return module_script(
            base64.encodebytes(self.proto.SerializeToString()).decode(),
            build,
            [[inputs[name] for name in self._parameters] for inputs in input_sets],
            dialect,
            entry=EntryPoint(returns_any=True, importer=self.package),
            shapes=importer_shapes(self._parameters, input_sets, build),
            decomposes=needs_decomposing(self.proto, dialect),
        )

    def readable(self) -> str | None:
        return exact_text(self.astext(), self.proto)

    def stored_text(self) -> str:
        from google.protobuf import text_format

        text = self.readable() or text_format.MessageToString(self.proto)
        return "\n".join([text.rstrip(), write_input_comment(self.input_sets, "#"), ""])

    def astext(self) -> str:
        import onnx

        try:
            return str(onnx.printer.to_text(self.proto))
        except UnicodeDecodeError as error:  # A doc string or an attribute is not UTF-8.
            return error.object.decode(errors="replace")

    def forms(self) -> Forms:
        return super().forms() | {self.form: self.proto.SerializeToString}

    def scene(self) -> Scene:
        return graph_scene(self.proto.graph)

    @property
    def node_count(self) -> int:
        graph = self.proto.graph
        return 1 + len(self.input_types) + len(graph.initializer) + len(graph.node)

    def __repr__(self) -> str:
        return f"<{self.name}: ONNX with {len(self.proto.graph.node)} nodes>"

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        supply = NameSupply()
        inputs = graph_inputs(self.proto.graph)
        return {supply.fresh(identifier(value.name)): value for value in inputs}

    @cached_property
    def seeded_sets(self) -> tuple[Inputs, ...]:
        oracles = Oracles(self.proto, self._parameters)

        def expected(inputs: Inputs) -> Evaluation | None:
            is_defined = inputs is self._seeded or stays_defined(oracles, inputs)
            return self._answer(inputs).expected if is_defined else None

        return with_extra_sets(self._seeded, expected, knows_undefined=False)

    @cached_property
    def _seeded(self) -> Inputs:
        """The first seeded inputs. Open shapes take the simplest values that suit the model."""
        simplest, *others = candidate_shapes(self.proto, self._parameters)
        inputs = self._seeded_at(simplest)
        if self._suits(inputs) or not others:
            return inputs
        fitting = Oracles(self.proto, self._parameters).fitting(others)
        return next(filter(self._suits, map(self._seeded_at, fitting)), inputs)

    def _seeded_at(self, shapes: Shapes) -> Inputs:
        def is_defined(inputs: Inputs) -> bool:
            expected = self._answer(inputs).expected
            return expected is not None and not expected.uncertainty

        types = {name: replace(t, shape=shapes[name]) for name, t in self.input_types.items()}
        inputs = seeded(self.name, types, is_defined)
        integers = {name: array for name, array in inputs.items() if array.dtype.kind in "iu"}
        for bound in (2, 1):  # The integers may be indices or a mask.
            if integers and self.why_invalid(inputs):
                inputs = inputs | {name: np.asarray(integers[name] % bound) for name in integers}
        return inputs

    def _suits(self, inputs: Inputs) -> bool:
        """Return whether the oracles agree on the output shapes, and no output is empty."""
        expected = self._answer(inputs).expected
        outputs = expected.outputs if expected else ()
        return bool(outputs) and all(tensor.data.size for tensor in outputs)

    def _answer(self, inputs: Inputs, check_cancel: CancelCheck = lambda: None) -> OracleAnswer:
        key = tuple((inputs[name].shape, inputs[name].tobytes()) for name in self._parameters)
        if key not in self._answers:
            self._answers[key] = ask(Oracles(self.proto, self._parameters, check_cancel), inputs)
        return self._answers[key]


def _names_in(part: Any) -> list[Any]:
    own = [getattr(part, field, "") for field in ("name", "op_type")]
    return [*own, *getattr(part, "input", ()), *getattr(part, "output", ())]
