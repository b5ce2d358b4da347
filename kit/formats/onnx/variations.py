"""Varying one of ONNX's node tests. The result may be invalid, which ONNX itself then decides."""

import copy
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.onnx.graph import schemas_of
from kit.formats.onnx.model import OnnxModel
from kit.formats.sampling import Variation
from kit.ir.types import ANY, DTYPES, FLOATS
from kit.ops.tensor import Array

#: After these, the outputs are still those that the standard gives for the test.
KEEP_THE_RESULT = frozenset({Variation.CONSTANT, Variation.COMPUTED_SHAPE, Variation.DYNAMIC})
#: ONNX Runtime promises nothing for an older one.
_OLDEST_OPSET = 7
#: The first opset that defines negative axes and indices.
_COUNTS_FROM_THE_END = 11
#: The largest tensor that is made only so that `Shape` can read its extents.
_MOST_ELEMENTS = 10_000
#: Floats are scaled by this before they are rounded, since most tests draw them near zero.
_SPREAD = 3
#: Nodes that every opset has, with their numbers of operands and their attributes.
_FOLLOWERS: list[tuple[str, int, dict[str, Any]]] = [
    *((name, 1, {}) for name in ("Abs", "Identity", "Transpose", "Flatten", "Shape", "Relu")),
    ("Add", 2, {}),
    ("Concat", 2, {"axis": 0}),
    ("Cast", 1, {"to": 1}),
]


def is_plain(value: Any) -> bool:
    """Whether a test's input or output is a tensor of one of the kit's dtypes."""
    return isinstance(array := _unpacked(value), np.ndarray) and array.dtype.name in DTYPES


class NodeTest:
    """A copy of a test. An input that the kit cannot pass is stored, or built by a node."""

    def __init__(
        self, model: Any, inputs: Sequence[Any], outputs: Sequence[Any], rng: random.Random
    ) -> None:
        self._proto, self._rng = copy.deepcopy(model), rng
        self._graph = graph = self._proto.graph
        self._is_single = len(graph.node) == 1
        self._node = graph.node[-1]
        self._result = _unpacked(outputs[0])
        #: The value of each input and weight, and the shape with which each input is declared.
        self._values: dict[str, Array] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        #: The nodes to put before the test's own.
        self._earlier: list[Any] = []
        for declared, given in zip(graph.input, inputs, strict=True):
            self._take(declared.name, declared.type.WhichOneof("value"), given)

    def vary(self, variation: Variation) -> bool:
        """Make the variation, and return whether it applies to this test."""
        edits = {
            Variation.CONSTANT: self._freeze,
            Variation.COMPUTED_SHAPE: self._compute_a_shape,
            Variation.DYNAMIC: self._open_extents,
        }
        if self._is_single:
            edits |= {
                Variation.DTYPE: self._retype,
                Variation.OPSET: self._change_opset,
                Variation.NEGATIVE_AXES: self._count_axes_from_the_end,
                Variation.SCALAR: self._make_a_scalar,
                Variation.CHAIN: self._add_a_follower,
            }
        return variation in edits and edits[variation]()

    def model(self, name: str) -> OnnxModel:
        from onnx import helper, numpy_helper

        graph = self._graph
        nodes = [*self._earlier, *graph.node]
        del graph.input[:], graph.node[:]
        graph.node.extend(nodes)
        for given, array in self._values.items():
            if given in self._shapes:
                pairs = zip(self._shapes[given], array.shape, strict=True)
                shape = [f"n{extent}" if declared == ANY else extent for declared, extent in pairs]
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(given, code, shape))
            else:
                graph.initializer.append(numpy_helper.from_array(array, given))
        model = OnnxModel.of(self._proto, name)
        arrays = (array for given, array in self._values.items() if given in self._shapes)
        return model.with_inputs((dict(zip(model.input_types, arrays, strict=True)),))

    def _take(self, name: str, kind: str, given: Any) -> None:
        from onnx import helper

        if given is None or (isinstance(given, list) and not given):
            raise InputError(
                "The test has an empty sequence or optional, which the kit cannot pass"
            )
        if kind == "optional_type":
            inner = "sequence_type" if isinstance(given, list) else "tensor_type"
            self._take(f"{name}_value", inner, given)
            self._earlier.append(helper.make_node("Optional", [f"{name}_value"], [name]))
        elif kind == "sequence_type":
            names = [f"{name}_{at}" for at in range(len(given))]
            for part, item in zip(names, given, strict=True):
                self._take(part, "tensor_type", item)
            self._earlier.append(helper.make_node("SequenceConstruct", names, [name]))
        else:
            self._set(name, _unpacked(given), is_input=is_plain(given))

    def _set(self, name: str, array: Array, is_input: bool = True) -> None:
        self._values[name] = np.asarray(array, order="C")
        if is_input:
            self._shapes[name] = np.shape(array)

    def _forget(self, name: str) -> Array:
        self._shapes.pop(name, None)
        return self._values.pop(name)

    def _freeze(self) -> bool:
        """Store all inputs but the first, as a model does its weights and axes, or store all."""
        names = list(self._shapes)
        for name in names[self._rng.choice([0, 1, 1, 1]) :] or names:
            del self._shapes[name]
        return bool(names)

    def _compute_a_shape(self) -> bool:
        """Read a list of extents from a tensor, as exporters do."""
        from onnx import helper

        names = [name for name, array in self._values.items() if _may_be_shape(array)]
        for name in self._rng.sample(names, bool(names)):
            self._set(f"{name}_of", np.zeros(self._forget(name), "float32"))
            self._earlier.append(helper.make_node("Shape", [f"{name}_of"], [name]))
        return bool(names)

    def _open_extents(self) -> bool:
        """Open the first extent of each input that shares it with the first, or all extents."""
        shapes = [shape for shape in self._shapes.values() if shape]
        extents = {shapes[0][0]} if shapes else set()
        if self._rng.random() < 1 / 3:
            extents = set(shapes[0] if shapes else ())
        for name, shape in self._shapes.items():
            if self._values[name].dtype.kind == "f" or shape is next(iter(shapes), None):
                self._shapes[name] = tuple(ANY if size in extents else size for size in shape)
        return bool(shapes)

    def _retype(self) -> bool:
        """Give another dtype to all the inputs that share one of the operator's type variables."""
        schema, names = self._schema(), self._node.input
        parameters = [*schema.inputs, *schema.inputs[-1:] * len(names)]
        variables = {name: parameters[at].type_str for at, name in enumerate(names)}
        variables = {name: variables[name] for name in variables if name in self._shapes}
        allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
        if not (choices := [variable for variable in variables.values() if variable in allowed]):
            return False
        chosen = self._rng.choice([*choices[:1] * len(choices), *choices])
        dtypes = [dtype for dtype in DTYPES if _spelled(dtype) in allowed[chosen]]
        # ONNX does not say how a float attribute is rounded if the operands are integers.
        if any(attribute.type.name == "FLOAT" for attribute in schema.attributes.values()):
            dtypes = [dtype for dtype in dtypes if dtype in FLOATS]
        dtype = self._rng.choice(dtypes or ["float32"])
        for name in (name for name, variable in variables.items() if variable == chosen):
            self._set(name, _converted(self._values[name], np.dtype(dtype)))
        return True

    def _change_opset(self) -> bool:
        """Use another form of the operator, in which an input may be an attribute."""
        from onnx import helper

        node, present = self._node, self._schema().since_version
        forms = schemas_of(node.op_type)
        integers = [array.ravel() for array in self._values.values() if array.dtype.kind == "i"]
        integers += [np.array([attribute.i, *attribute.ints]) for attribute in node.attribute]
        oldest = _COUNTS_FROM_THE_END if any((x < 0).any() for x in integers) else _OLDEST_OPSET
        versions = {max(form.since_version, oldest) for form in forms} - {present}
        if node.domain or not versions:
            return False
        names = [parameter.name for parameter in self._schema().inputs]
        [opset] = (opset for opset in self._proto.opset_import if not opset.domain)
        opset.version = self._rng.choice(sorted(versions))
        attributes = {name.lower(): name for name in self._schema().attributes}
        for at, name in reversed(list(enumerate(names[: len(node.input)]))):
            if (attribute := attributes.get(name.lower())) and node.input[at] in self._values:
                values = self._forget(node.input.pop(at)).ravel().tolist()
                kind = self._schema().attributes[attribute].type.name
                value = values if kind.endswith("S") else next(iter(values), None)
                node.attribute.extend([helper.make_attribute(attribute, value)] if value else [])
        return True

    def _count_axes_from_the_end(self) -> bool:
        rank = next((array.ndim for array in self._values.values()), 0)
        if any(not x.domain and x.version < _COUNTS_FROM_THE_END for x in self._proto.opset_import):
            return False
        before = self._node.SerializeToString()
        for attribute in self._node.attribute:
            if attribute.name == "axis" and attribute.i >= 0:
                attribute.i -= rank
            elif attribute.name == "axes":
                attribute.ints[:] = [axis - rank * (axis >= 0) for axis in attribute.ints]
        pairs = zip(self._schema().inputs, self._node.input, strict=False)
        names = [name for kind, name in pairs if kind.name in ("axis", "axes") and name]
        for name in names:
            axes = self._values[name]
            self._values[name] = np.asarray(axes - rank * (axes >= 0), axes.dtype)
        return bool(names) or before != self._node.SerializeToString()

    def _make_a_scalar(self) -> bool:
        """Vary only an elementwise operator, since the oracles accept scalars that ONNX forbids."""
        names = [name for name in self._shapes if self._values[name].size]
        shapes = {array.shape for array in self._values.values()}
        if "multidirectional" in (self._schema().doc or "").lower():
            names = self._rng.sample(names, self._rng.choice([bool(names), len(names)]))
        elif len(self._graph.output) > 1 or shapes != {getattr(self._result, "shape", None)}:
            return False
        for name in names:
            self._set(name, np.asarray(self._values[name].flat[0]))
        return bool(names)

    def _add_a_follower(self) -> bool:
        from onnx import helper

        operator, operands, attributes = self._rng.choice(_FOLLOWERS)
        if not any(opset.domain == "" for opset in self._proto.opset_import):
            return False
        output = self._graph.output[0]
        inputs, output.name = [output.name] * operands, f"{output.name}_then"
        self._graph.node.append(helper.make_node(operator, inputs, [output.name], **attributes))
        return True

    def _schema(self) -> Any:
        from onnx import defs

        node, opsets = self._node, self._proto.opset_import
        version = next(opset.version for opset in opsets if opset.domain == node.domain)
        return defs.get_schema(node.op_type, version, node.domain)


def _unpacked(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value if isinstance(value, list | None) else np.asarray(value)


def _may_be_shape(array: Array) -> bool:
    is_list = (array.dtype.name, array.ndim) == ("int64", 1) and 0 < array.size <= 6
    return bool(is_list and array.min() > 0 and math.prod(array.tolist()) <= _MOST_ELEMENTS)


def _spelled(dtype: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype) })"


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    """Convert to values that the dtype holds, so that the conversion itself is defined."""
    if dtype.kind == "b":
        return np.asarray(array > 0)
    if array.dtype.kind == "f" and dtype.kind != "f":
        array = np.round(np.nan_to_num(array, posinf=0, neginf=0).astype("float64") * _SPREAD)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    wide = np.asarray(array, "float64")
    wide = np.abs(wide) if dtype.kind == "u" else wide
    return np.asarray(
        np.where(np.isinf(wide), wide, wide.clip(limits.min / 2, limits.max / 2)), dtype
    )
