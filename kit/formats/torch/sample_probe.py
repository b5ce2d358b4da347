"""A probe that exports one of PyTorch's operator samples. `sampling.py` names the variations."""

from __future__ import annotations

import random
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

if TYPE_CHECKING:
    from kit.formats.torch.reading_probe import described

MOST_ELEMENTS = 20_000
#: Models seldom have empty tensors, on which many operators fail for one reason.
EMPTY_SHARE = 0.1
#: The dtypes of real models, each as often as it should be drawn in place of float32.
USUAL_DTYPES = [
    *[torch.float16, torch.float64, torch.int64, torch.int32] * 3,
    *(torch.bool, torch.uint8, torch.int8, torch.int16),
]
AXES = ("dim", "dims", "dim0", "dim1", "dim2", "dimension", "start_dim", "end_dim")
BEFORE: list[Callable[[Any], Any]] = [torch.clone, lambda x: x.flip(-1), lambda x: x * x]
AFTER: list[Callable[[Any], Any]] = [
    *(torch.relu, torch.flatten, torch.abs),
    lambda y: y + y,
    lambda y: y.unsqueeze(0),
    lambda y: y.transpose(0, -1),
    lambda y: y.reshape(y.shape[0], -1),
    lambda y: y[..., :1],
    lambda y: torch.cat([y, y]),
]


def operator_table() -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from torch.testing._internal.common_methods_invocations import op_db
    return {info.full_name: info for info in op_db if info.supported_dtypes("cpu")}


def sampled_operators(folder: str) -> list[str]:
    return list(operator_table())


def describe_sample(
    folder: str,
    taken: list[str],
    operator: str,
    variations: list[str],
    dtypes: list[str],
    seed: int,
) -> dict[str, Any]:
    """Return what `describe` does. `dtypes` are those that a model's inputs may have."""
    info, rng = operator_table()[operator], random.Random(seed)
    sample = chosen_sample(info, chosen_dtype(info, "dtype" in variations, rng), rng)
    try:
        program = exported(info, sample, variations, dtypes, rng)
    except Exception as error:  # An operator that rejects its operands raises in this file's frame.
        return {"refusal": f"PyTorch cannot export it ({type(error).__name__}: {error})"}
    return described(program, folder, taken)


def exported(
    info: Any, sample: Any, variations: list[str], dtypes: list[str], rng: random.Random
) -> Any:
    leaves, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    leaves = [leaf.detach().clone() if torch.is_tensor(leaf) else leaf for leaf in leaves]
    if "mixed dtypes" in variations and places_of_tensors(leaves)[1:]:
        at = rng.choice(places_of_tensors(leaves))
        leaves[at] = leaves[at].to(rng.choice([torch.float32, *USUAL_DTYPES]))
    if "scalar" in variations and places_of_tensors(leaves):
        at = rng.choice(places_of_tensors(leaves))
        element = leaves[at].flatten()[0].clone()
        leaves[at] = rng.choice([element, element.item(), 0.5, 2] if at else [element])
    model = SampleModel(info, leaves, structure, dtypes)
    if "constant" in variations:
        model.freeze(model.places[rng.choice([0, 1, 1]) :] or model.places)
    if "chain" in variations:
        model.before, model.after = rng.choice([None, *BEFORE]), rng.choice(AFTER)
    example = model.example()
    dynamic = [tuple(dynamic_axes(x, rng) for x in example)] if "dynamic" in variations else None
    program = torch.export.export(model, example, dynamic_shapes=dynamic)
    if "negative axes" in variations:
        for node in program.graph.nodes:
            count_axes_from_the_end(node)
    return program


def chosen_dtype(info: Any, varies: bool, rng: random.Random) -> Any:
    supported = info.supported_dtypes("cpu")
    others = [dtype for dtype in USUAL_DTYPES if dtype in supported]
    if others and (varies or torch.float32 not in supported):
        return rng.choice(others)
    return torch.float32 if torch.float32 in supported else min(supported, key=str)


def chosen_sample(info: Any, dtype: Any, rng: random.Random) -> Any:
    def sizes(sample: Any) -> list[int]:
        leaves = pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
        return [leaf.numel() for leaf in leaves if torch.is_tensor(leaf)]

    torch.manual_seed(rng.getrandbits(32))
    samples = list(info.sample_inputs("cpu", dtype, set_seed=False))
    samples = [sample for sample in samples if sum(sizes(sample)) <= MOST_ELEMENTS] or samples
    weights = [1 if all(sizes(sample)) else EMPTY_SHARE for sample in samples]
    return rng.choices(samples, weights)[0]


def places_of_tensors(leaves: list[Any]) -> list[int]:
    return [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf)]


class SampleModel(torch.nn.Module):  # type: ignore[misc]
    """Calls the operator. An operand that no input can be is converted from dense float32."""

    def __init__(self, info: Any, leaves: list[Any], structure: Any, dtypes: list[str]) -> None:
        super().__init__()
        self.call, self.structure = info.op, structure
        #: Where the model's inputs and its weights go among the leaves.
        self.places, self.frozen = places_of_tensors(leaves), list[int]()
        self.conversions = {
            at: (x.dtype, x.layout)
            for at, x in enumerate(leaves)
            if at in self.places and (str(x.dtype)[6:] not in dtypes or x.layout != torch.strided)
        }
        # A function hides the tensors from the exporter, which would make constants of them.
        given = [
            x.to_dense().float() if at in self.conversions else x for at, x in enumerate(leaves)
        ]
        self.leaves: Callable[[], list[Any]] = lambda: list(given)
        self.before: Callable[[Any], Any] | None = None
        self.after: Callable[[Any], Any] | None = None

    def freeze(self, places: list[int]) -> None:
        self.frozen, self.places = places, [at for at in self.places if at not in places]
        for at in places:
            self.register_buffer(f"w{at}", self.leaves()[at].contiguous())

    def example(self) -> tuple[Any, ...]:
        return tuple(self.leaves()[at].contiguous() for at in self.places)

    def forward(self, *x: Any) -> Any:
        leaves = self.leaves()
        for at, tensor in zip(self.places, x):  # noqa: B905
            leaves[at] = self.before(tensor) if self.before and not at else tensor
        for at in self.frozen:
            leaves[at] = getattr(self, f"w{at}")
        for at, (dtype, layout) in self.conversions.items():
            dense = leaves[at].to(dtype)
            leaves[at] = dense if layout == torch.strided else dense.to_sparse(layout=layout)
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        result = self.call(*args, **kwargs)
        return self.after(pytree.tree_leaves(result)[0]) if self.after else result


def dynamic_axes(tensor: Any, rng: random.Random) -> dict[int, Any]:
    """Leave open the first extent, or all of them. PyTorch fixes again any that must be fixed."""
    axes = range(tensor.ndim)[: rng.choice([1, None])]
    return {axis: torch.export.Dim.AUTO for axis in axes if tensor.shape[axis] > 1}


def count_axes_from_the_end(node: Any) -> None:
    schema = getattr(node.target, "_schema", None)
    values = pytree.tree_leaves(
        [part.meta.get("val") for part in (node, *node.all_input_nodes[:1])]
    )
    rank = max((value.ndim for value in values if torch.is_tensor(value)), default=0)

    def from_the_end(axis: Any) -> Any:
        return axis - rank if type(axis) is int and axis >= 0 else axis

    for at, parameter in enumerate(schema.arguments[: len(node.args)] if schema else ()):
        if parameter.name in AXES:
            node.update_arg(at, pytree.tree_map(from_the_end, node.args[at]))
