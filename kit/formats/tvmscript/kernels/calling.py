"""Evaluates one call to a kernel."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kit import limits
from kit.formats.common.python import callee, dotted, elements
from kit.formats.tvmscript.kernels import buffers
from kit.formats.tvmscript.kernels.buffers import Declaration
from kit.formats.tvmscript.kernels.expressions import KernelScope, symbol_of
from kit.formats.tvmscript.kernels.lanes import Lanes
from kit.formats.tvmscript.kernels.memory import Buffer, Storage
from kit.formats.tvmscript.kernels.scalars import cast, converted
from kit.formats.tvmscript.kernels.state import CallState, NotEvaluated
from kit.formats.tvmscript.kernels.statements import Returned, Statements
from kit.ir.types import FLOATS, INTEGERS, TensorType
from kit.ops.bounds import moved
from kit.ops.tensor import BeyondLimits, Tensor, Undefined


@dataclass(frozen=True)
class Argument:
    #: A `TensorType` stands for an uninitialised buffer.
    value: Tensor | TensorType | float
    writable: bool = False


def call_kernel(kernel: ast.FunctionDef, arguments: Sequence[Argument]) -> list[Tensor]:
    """Return the contents of each writable argument after the call, then the return value if any.

    Raise `Undefined` on undefined behaviour, and `NotEvaluated` if the kernel cannot be evaluated.
    """
    state = CallState(kernel.lineno)
    scope = KernelScope(Lanes(state), {})
    try:
        with np.errstate(all="ignore"):
            results, matched = _bind_parameters(kernel, arguments, scope)
            returned = _run(kernel, matched, scope)
    except (NotEvaluated, BeyondLimits, MemoryError) as reason:
        if not state.undefined:
            why = str(reason) if isinstance(reason, NotEvaluated) else "time or memory ran out"
            raise NotEvaluated(f"line {state.line}: in {kernel.name}, {why}") from None
    except Undefined as reason:
        state.undefined = state.undefined or f"is undefined on line {state.line}: {reason}"
    if state.undefined:
        raise Undefined(f"the prim_func {kernel.name} {state.undefined}")
    return [*map(_contents, results), *returned]


def returned_type(kernel: ast.FunctionDef) -> TensorType | None:
    """Return the type of the kernel's return value as Python receives it, if there is one."""
    dtype = dotted(kernel.returns).removeprefix("T.")
    if dtype in FLOATS:
        return TensorType((), "float64")
    return TensorType((), "int64") if dtype in INTEGERS and dtype != "uint64" else None


def _run(kernel: ast.FunctionDef, matched: list[ast.stmt], scope: KernelScope) -> list[Tensor]:
    type_ = returned_type(kernel)
    try:
        Statements(kernel, matched).run(kernel.body, scope)
    except Returned as returned:
        if type_ is None or dotted(kernel.returns) != f"T.{returned.value.dtype}":
            raise NotEvaluated("the returned value does not have the declared dtype") from None
        if returned.value.data.ndim:
            raise NotEvaluated("the returned value is a vector") from None
        return [cast(returned.value, type_.dtype)]
    if type_:
        raise NotEvaluated("the body ends without returning a value")
    return []


def _contents(buffer: Buffer) -> Tensor:
    return moved(lambda flat: flat.reshape(buffer.shape), buffer.storage.elements(slice(None)))


def _bind_parameters(
    kernel: ast.FunctionDef, arguments: Sequence[Argument], scope: KernelScope
) -> tuple[list[Buffer], list[ast.stmt]]:
    """Return the writable buffers, and the statements that match a buffer to a parameter."""
    parameters = kernel.args.args
    if len(parameters) != len(arguments):
        scope.lanes.undefined(f"takes {len(parameters)} arguments but gets {len(arguments)}")
    handles = _declare_symbols(kernel, scope)
    matches, results = [], []
    matched: list[ast.stmt] = []
    # A tensor that is passed twice is one piece of memory.
    writable = {id(given.value) for given in arguments if given.writable}
    storages: dict[int, Storage] = {}
    for parameter, given in zip(parameters, arguments, strict=True):
        name, annotation, value = parameter.arg, parameter.annotation, given.value
        if not isinstance(value, Tensor | TensorType):
            scope.names[name] = converted(value, dotted(annotation).removeprefix("T."))
            continue
        if statement := handles.get(name):
            name, declaration = dotted(statement.targets[0]), Declaration.of(statement.value, 1)
            matched.append(statement)
        elif annotation and ast.unparse(annotation).startswith("T.Buffer"):
            declaration = Declaration.of(annotation)
        else:
            raise NotEvaluated(f"the parameter {name} gets a tensor but is not a buffer")
        shape = value.data.shape if isinstance(value, Tensor) else value.shape
        if given.writable and math.prod(shape) > limits.KERNEL_BUFFER_ELEMENTS:
            raise NotEvaluated(f"{name} is too large for the reference interpreter")
        if isinstance(value, TensorType):
            storage = Storage.unwritten(name, value.size, value.dtype, 0, frozenset())
        else:
            storage = storages.get(id(value)) or Storage.holding(name, value, id(value) in writable)
            storages[id(value)] = storage
        scope.names[name] = buffer = Buffer.whole(storage, shape)
        matches.append((declaration, buffer))
        results += [buffer] * given.writable
    buffers.match(scope, matches)
    return results, matched


def _declare_symbols(kernel: ast.FunctionDef, scope: KernelScope) -> dict[str, ast.Assign]:
    """Declare the body's symbols, for parameters to use. Return each handle's `T.match_buffer`."""
    handles = {}
    for statement in kernel.body:
        match statement:
            case ast.Assign(_, ast.Call(args=[ast.Name(handle), *_]) as call) if (
                callee(call) == "T.match_buffer"
            ):
                handles[handle] = statement
            case ast.Assign([target], value):
                for name, item in zip(elements(target), elements(value), strict=False):
                    if symbol := symbol_of(item):
                        scope.names[dotted(name)] = symbol
    return handles
