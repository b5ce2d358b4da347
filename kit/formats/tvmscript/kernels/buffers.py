"""Evaluates buffer declarations, in the syntax of every release."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kit import limits
from kit.formats.common.python import argument, callee, dotted, elements
from kit.formats.tvmscript.kernels.expressions import KernelScope, Symbol
from kit.formats.tvmscript.kernels.memory import Buffer, Pointer, Storage, row_major
from kit.formats.tvmscript.kernels.scalars import constant, parse_dtype, typed
from kit.formats.tvmscript.kernels.state import NotEvaluated, unsupported
from kit.formats.tvmscript.syntax import unquoted
from kit.ir.types import Shape
from kit.ops.tensor import Array, Tensor

#: These keywords do not affect what a buffer holds.
_HINTS = ("scope", "align", "offset_factor", "annotations", "axis_separators", "buffer_type")
_FIELDS = ("shape", "dtype", "data", "strides", "elem_offset")
_ALLOCATIONS = ("T.alloc_buffer", "T.sblock_alloc_buffer", "T.alloc_local", "T.alloc_shared")
_DECLARATIONS = ("T.Buffer", "T.decl_buffer", "T.buffer_decl")


@dataclass(frozen=True)
class Declaration:
    """The arguments of `T.Buffer` or a similar call."""

    shape: list[ast.expr]
    dtype: ast.expr
    data: ast.expr | None
    strides: list[ast.expr]
    elem_offset: ast.expr | None

    @classmethod
    def of(cls, node: ast.expr, skipped: int = 0) -> "Declaration":
        """Read a declaration. `skipped` is the number of arguments before the shape."""
        if isinstance(node, ast.Subscript):
            node = ast.Call(node.value, elements(node.slice), [])
        if not isinstance(node, ast.Call):
            raise unsupported(node)
        for keyword in node.keywords:
            if keyword.arg not in (*_FIELDS, *_HINTS) and ast.unparse(keyword.value) != "None":
                raise NotEvaluated(f"the kit does not support the buffer argument {keyword.arg}")
        shape, dtype, data, strides, offset = (
            argument(node, skipped + position, name) for position, name in enumerate(_FIELDS)
        )
        if shape is None:
            raise unsupported(node)
        dtype = dtype or ast.Constant("float32")
        return cls(elements(shape), dtype, data, elements(strides), offset)

    def stated(self, buffer: Buffer) -> list[tuple[ast.expr, Array]]:
        """Pair each declared extent, stride and offset with the buffer's actual one."""
        pairs: list[tuple[ast.expr, Any]] = list(zip(self.shape, buffer.shape, strict=False))
        pairs += zip(self.strides, buffer.strides, strict=False)
        pairs += [(self.elem_offset, buffer.offset)] if self.elem_offset else []
        return [(unquoted(node), np.asarray(actual)) for node, actual in pairs]


def match(scope: KernelScope, matches: Sequence[tuple[Declaration, Buffer]]) -> None:
    """Bind the symbols in the declarations, and check that the buffers fit them."""
    for declaration, buffer in matches:
        for node, actual in declaration.stated(buffer):
            symbol = scope.names.get(dotted(node), Symbol("int64"))
            if isinstance(node, ast.Name) and isinstance(symbol, Symbol):
                scope.names[node.id] = Tensor(actual.astype(symbol.dtype))
    for declaration, buffer in matches:
        dtype, width = parse_dtype(scope.value(declaration.dtype))
        if width != buffer.width or declaration.data:
            raise NotEvaluated(f"T.match_buffer sets the vector length or data of {buffer.name}")
        if (dtype, len(declaration.shape)) != (buffer.dtype, len(buffer.shape)) or any(
            scope.lanes.any_active(scope.integer(scope.value(node)) != actual)
            for node, actual in declaration.stated(buffer)
        ):
            scope.lanes.undefined(f"matches {buffer.name} with the wrong shape, strides or dtype")


def declared(scope: KernelScope, name: str, call: ast.Call, sinks_into: frozenset[ast.stmt]) -> Any:
    """Return the buffer or pointer that the call declares, or None if it declares none."""
    function = callee(call)
    if function in (*_ALLOCATIONS, *_DECLARATIONS):
        return _buffer(scope, name, Declaration.of(call), sinks_into)
    if function == "T.match_buffer" and call.args:
        return _matched(scope, region(scope, name, call.args[0]), Declaration.of(call, skipped=1))
    if function == "T.allocate":
        extents, dtype = argument(call, 0, "extents"), argument(call, 1, "dtype")
        if dtype and not argument(call, 3, "condition"):
            plain = Declaration(elements(extents), dtype, None, [], None)
            return _buffer(scope, name, plain, frozenset()).pointer
    if function == "T.allocate_const" and len(call.args) > 1:
        held = parse_dtype(scope.value(call.args[1]))[0]
        numbers = [scope.value(item) for item in elements(call.args[0])]
        if all(isinstance(number, int | float) for number in numbers):
            values = Tensor(np.array([constant(number, held).data for number in numbers], held))
            return Buffer.whole(Storage.holding(name, values, writable=False), ()).pointer
    if isinstance(call.func, ast.Attribute) and call.func.attr == "view":
        whole, shape = scope.buffer(call.func.value), _shape(scope, call.args)
        if whole.strides == row_major(whole.shape) and not call.keywords:
            return replace(whole, name=name, shape=shape, strides=row_major(shape))
    return None


def allocate(
    scope: KernelScope,
    name: str,
    size: int,
    dtype: str,
    sinks_into: frozenset[ast.stmt] = frozenset(),
) -> Pointer:
    """Allocate a separate copy for each lane."""
    lanes = scope.lanes
    copies = math.prod(lanes.shape)
    lanes.split_to_fit(lanes.shape, copies * size)
    if size > limits.KERNEL_BUFFER_ELEMENTS:
        raise NotEvaluated(f"{name} is too large for the reference interpreter")
    lanes.state.spend(copies * size)
    storage = Storage.unwritten(name, copies * size, dtype, len(lanes.levels), sinks_into)
    bases = np.arange(copies).reshape(lanes.shape if copies > 1 else ()) * size
    return Pointer(storage, np.asarray(bases), size)


def _shape(scope: KernelScope, extents: Sequence[ast.expr]) -> Shape:
    shape = tuple(map(scope.extent, extents))
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > limits.TYPED_ELEMENTS:
        raise NotEvaluated(f"a buffer's shape or strides are negative or too large: {shape}")
    return shape


def _buffer(
    scope: KernelScope, name: str, declaration: Declaration, sinks_into: frozenset[ast.stmt]
) -> Buffer:
    shape = _shape(scope, declaration.shape)
    strides = _shape(scope, declaration.strides) or row_major(shape)
    dtype, width = parse_dtype(scope.value(declaration.dtype))
    offset = scope.integer(scope.value(declaration.elem_offset or ast.Constant(0)))
    if len(strides) != len(shape):
        raise NotEvaluated(f"{name} does not have one stride for each axis")
    if declaration.data:
        pointer = scope.value(declaration.data)
        if not isinstance(pointer, Pointer) or pointer.storage.data.dtype != dtype:
            raise NotEvaluated(f"{name} aliases a buffer of a different dtype")
    else:
        last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        pointer = allocate(scope, name, 0 if 0 in shape else (last + 1) * width, dtype, sinks_into)
    return Buffer(name, pointer, shape, strides, offset, width)


def _matched(scope: KernelScope, whole: Buffer, declaration: Declaration) -> Buffer:
    """Evaluate `T.match_buffer` in a block, where it may omit leading axes of extent 1."""
    dropped = len(whole.shape) - len(declaration.shape)
    if dropped < 0 or set(whole.shape[:dropped]) - {1}:
        raise NotEvaluated(f"{whole.name} and its matched region differ in rank")
    view = replace(whole, shape=whole.shape[dropped:], strides=whole.strides[dropped:])
    match(scope, [(declaration, view)])
    return view


def region(scope: KernelScope, name: str, source: ast.expr) -> Buffer:
    """Return the view of a buffer that a region such as `A[i, 0:4]` describes."""
    if not isinstance(source, ast.Subscript):
        raise unsupported(source)
    whole = scope.buffer(source.value)
    starts, shape = [], []
    for item in elements(source.slice):
        if not isinstance(item, ast.Slice):
            item = ast.Slice(item, ast.BinOp(item, ast.Add(), ast.Constant(1)))
        if item.step or not (item.lower and item.upper):
            raise unsupported(source)
        starts.append(scope.integer(typed(scope.value(item.lower))))
        shape.append(scope.extent(ast.BinOp(item.upper, ast.Sub(), item.lower)))
    if len(shape) != len(whole.shape):
        raise NotEvaluated(f"{whole.name} needs {len(whole.shape)} indices")
    scope.lanes.charge(whole.offset.shape, *(start.shape for start in starts))
    offset = sum(map(np.multiply, starts, whole.strides), whole.offset)
    return replace(whole, name=name, shape=tuple(shape), offset=np.asarray(offset))
