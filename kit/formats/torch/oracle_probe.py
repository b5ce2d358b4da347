"""A probe that runs a model in eager PyTorch. Models and arrays are passed as files."""

from __future__ import annotations

import contextlib
import re
import runpy
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

if TYPE_CHECKING:
    from kit.formats.torch.sums_probe import SHORT, Drifting, term_count

NARROW = (torch.float16, torch.bfloat16, torch.float32)
#: PyTorch does not say in which order these return the positions of equal elements.
UNSTABLE = re.compile(r"aten\.(topk|sort|argsort|kthvalue|median|nanmedian|mode)\.")
UNINITIALISED = re.compile(r"aten\.(new_)?empty")
CASTS = re.compile(r"aten\.(to|_to_copy|type_as)\.")


def program_in(folder: str, decomposed: bool = False) -> Any:
    """Decomposing is PyTorch's own part of what TVM's importer does."""
    if (archive := Path(folder, "model.pt2")).exists():
        program = torch.export.load(archive)
    else:
        program = runpy.run_path(f"{folder}/model.py")["program"]
    return program.run_decompositions() if decomposed else program


def array_of(value: Any) -> Any:
    tensor = torch.as_tensor(value, dtype=torch.float64 if type(value) is float else None).detach()
    tensor = tensor.to_dense().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return tensor.cdouble().numpy()
    is_exotic = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_exotic and tensor.dtype != torch.float16 else tensor).numpy()


class Checking(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes what makes a run unfit to judge by, and makes every choice that PyTorch leaves open."""

    def __init__(self, choice: int) -> None:
        super().__init__()
        self.choice = choice
        #: The first operator that drew random numbers, met a NaN, or cast a value out of range.
        self.notes: dict[str, str] = {}
        self.has_choices = self.has_long_sums = False

    def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, generator = str(op), torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        if not name.startswith("aten."):
            return result
        if not torch.equal(generator, torch.get_rng_state()):
            self.notes.setdefault("random", name)
        if UNINITIALISED.match(name):
            self.has_choices = True
            result.fill_(self.choice)
        if UNSTABLE.match(name):
            result = self.with_ties_broken(op, args, kwargs or {}, result)
        for tensor in torch.utils._pytree.tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
                self.has_long_sums |= term_count(op, args, tensor) > SHORT
                if tensor.element_size() > 1 and tensor.to_dense().isnan().any():
                    self.notes.setdefault("nan", name)
        if CASTS.match(name) and is_out_of_range(args[0], result):
            self.notes.setdefault("cast", name)
        return result

    def with_ties_broken(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        """Change each position whose element has an equal, since TVM may return that one."""
        parameters = op._schema.arguments
        given = {parameter.name: parameter.default_value for parameter in parameters}
        given.update(zip(given, args), **kwargs)  # noqa: B905
        if "dim" not in given or given.get("stable") or not args[0].ndim:
            return result
        operand, axis = args[0], given["dim"]
        positions = result[1] if isinstance(result, tuple) else result
        along = positions if positions.ndim == operand.ndim else positions.unsqueeze(axis)
        ordered, order = operand.sort(axis)
        is_repeat = (ordered == ordered.roll(1, axis)) | (ordered == ordered.roll(-1, axis))
        is_tied = is_repeat.scatter(axis, order, is_repeat).gather(axis, along)
        self.has_choices |= bool(is_tied.any())
        moved = (along + self.choice * is_tied) % max(operand.shape[axis], 1)
        positions.copy_(moved.reshape(positions.shape))
        return result


class Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Computes in float64 whatever the model computes in a narrower float."""

    def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **(kwargs or {}))
        kept = int(op._schema.is_mutable)  # A copy would not receive the change.
        rest, kwargs = torch.utils._pytree.tree_map(widened, (args[kept:], kwargs or {}))
        return op(*args[:kept], *rest, **kwargs)


def widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value in NARROW else value
    return value.double() if isinstance(value, torch.Tensor) and value.dtype in NARROW else value


def is_out_of_range(operand: Any, result: Any) -> bool:
    if not operand.is_floating_point() or result.is_floating_point() or result.is_complex():
        return False
    return result.dtype != torch.bool and not torch.equal(operand.trunc().double(), result.double())


def laid_out(array: Any, example: Any) -> Any:
    """Give an input the strides of its example, which the graph's views may depend on."""
    tensor = torch.tensor(array)
    fits = example is not None and example.shape == tensor.shape
    return torch.empty_like(example, dtype=tensor.dtype).copy_(tensor) if fits else tensor


class EagerModel:
    def __init__(self, program: Any) -> None:
        self.module, self.structure = program.module(), program.call_spec.in_spec
        specs = program.graph_signature.input_specs
        self.arguments = [spec.arg for spec in specs if spec.kind.name == "USER_INPUT"]
        leaves = torch.utils._pytree.tree_leaves(program.example_inputs)
        self.examples = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        self.state = [*self.module.parameters(), *self.module.buffers()]

    def run(self, inputs: list[Any], mode: Any, nudge: float = 0) -> list[Any]:
        """Return the outputs. `nudge` perturbs the weights. The model is left as it was."""
        tensors = map(laid_out, inputs, chain(self.examples, repeat(None)))
        if isinstance(mode, Widening):
            tensors = map(widened, tensors)
        flat = [
            given.value if hasattr(given, "value") else next(tensors) for given in self.arguments
        ]
        args, kwargs = torch.utils._pytree.tree_unflatten(flat, self.structure)
        originals = [weight.data for weight in self.state]
        try:
            for weight in self.state:
                weight.data = weight.data.clone()
                if nudge and weight.is_floating_point():
                    weight.data *= 1 + nudge * torch.randn_like(weight).sign()
            with torch.no_grad(), mode:
                result = self.module(*args, **kwargs)
            leaves = torch.utils._pytree.tree_leaves(result)
            return [array_of(leaf).copy() for leaf in leaves if leaf is not None]
        finally:
            for weight, original in zip(self.state, originals):  # noqa: B905
                weight.data = original

    def run_in_float64(self, inputs: list[Any]) -> list[Any]:
        torch.set_default_dtype(torch.float64)
        try:
            return self.run(inputs, Widening())
        finally:
            torch.set_default_dtype(torch.float32)


def run_eagerly(folder: str, sets: int, nudge: float | None, decomposed: bool) -> dict[str, Any]:
    """Run the first input set, and given a `nudge` whatever shows how far it can be trusted.

    The other sets are perturbed copies. Each run's outputs are saved under the run's name.
    """

    def save(name: str, outputs: list[Any]) -> None:
        np.savez(f"{folder}/{name}.npz", *outputs)

    torch.manual_seed(0)
    inputs, *nearby = (list(np.load(f"{folder}/in{at}.npz").values()) for at in range(sets))
    model, checking = EagerModel(program_in(folder, decomposed)), Checking(0)
    save("eager", model.run(inputs, checking))
    if nudge is not None:
        if checking.has_choices:
            save("choice", model.run(inputs, Checking(1)))
        if checking.has_long_sums:
            save("drift", model.run(inputs, Drifting()))
        with contextlib.suppress(Exception):  # Some operators do not take float64.
            save("float64", model.run_in_float64(inputs))
        # A language model has no float inputs, so the weights are perturbed too.
        for at, given in enumerate(nearby or [inputs] * 2 * bool(model.state)):
            with contextlib.suppress(Exception):
                save(f"near{at}", model.run(given, contextlib.nullcontext(), nudge))
    return {"notes": checking.notes}


def decompose(folder: str) -> None:
    program_in(folder, decomposed=True)


def save_archive(folder: str) -> None:
    torch.export.save(program_in(folder), f"{folder}/saved.pt2")
