"""Motifs: operator patterns that optimisation passes rewrite. Most reported bugs involve one.

Each motif fills a hole of tensor type and leaves its operands as holes. Motifs can therefore nest,
and appear wherever a tensor can, including branches, closures and match arms.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kit.generator import glue
from kit.generator.batch import is_batched
from kit.generator.builder import Builder, Rule
from kit.generator.choices import Hole
from kit.ir import nodes as n
from kit.ir import types as t

_UNARY = ("negative", "abs", "nn.relu")
_FLOAT_UNARY = ("tanh", "sigmoid", "exp", "sin")
_BINARY = ("add", "multiply", "subtract", "maximum", "minimum")


@dataclass(frozen=True)
class MotifSite:
    """The hole that a motif fills, with helpers to build its parts."""

    b: Builder
    type: t.TensorType
    budget: int

    def operands(self, *shapes: t.Shape, dtype: str | None = None) -> list[n.Var]:
        """Build one operand for each shape. All but the first may be constants, like weights."""
        holes = [
            Hole(t.TensorType(shape, dtype or self.type.dtype), constant_allowed=number > 0)
            for number, shape in enumerate(shapes)
        ]
        return self.b.build_each(holes, self.budget)

    def operand(self) -> n.Var:
        return self.operands(self.type.shape)[0]

    def unary(self, x: n.Var) -> n.Var:
        names = _UNARY + _FLOAT_UNARY * (self.type.dtype in t.FLOATS)
        unsigned = self.type.dtype in t.UNSIGNED
        return self.b.operator("bitwise_not" if unsigned else self.b.pick("unary", names), x)

    def binary(self, x: n.Var, y: n.Var) -> n.Var:
        return self.b.operator(self.b.pick("binary", _BINARY), x, y)

    def matmul(self, x: n.Var, y: n.Var, **attrs: n.AttrValue) -> n.Var:
        return self.b.operator("nn.matmul", x, y, units=None, **attrs)


def matmul_chain(s: MotifSite) -> n.Var:
    (rows, columns), first, second = s.type.shape, s.b.space.extent(), s.b.space.extent()
    x, y, z = s.operands((rows, first), (first, second), (second, columns))
    if s.b.flip("permute a factor"):
        y = s.b.operator("transpose", y, axes=(0, 1))
    return (
        s.matmul(x, s.matmul(y, z)) if s.b.flip("from the right") else s.matmul(s.matmul(x, y), z)
    )


def parallel_matmuls(s: MotifSite) -> n.Var:
    (rows, columns), inner = s.type.shape, s.b.space.extent()
    x, *weights = s.operands((rows, inner), (inner, columns), (inner, columns))
    branches = [s.matmul(x, weight) for weight in weights]
    if s.b.flip("bias"):
        bias = t.TensorType((columns,), s.type.dtype)
        branches = [s.b.operator("add", branch, glue.constant(s.b, bias)) for branch in branches]
    if s.b.flip("activation"):
        branches = [s.b.operator("nn.relu", branch) for branch in branches]
    return s.binary(*branches)


def matmul_of_sum(s: MotifSite) -> n.Var:
    (rows, columns), inner = s.type.shape, s.b.space.extent()
    # The factors may have a narrower dtype, which `out_dtype` widens to the wanted one.
    narrow = {"float32": "float16", "int32": "int8"}.get(s.type.dtype)
    widens = narrow in s.b.settings.dtypes and s.b.flip("out_dtype")
    shapes = (rows, inner), (inner, columns), (inner, columns)
    x, y, z = s.operands(*shapes, dtype=narrow if widens else None)
    attrs = {"out_dtype": s.type.dtype} if widens else {}
    return s.matmul(x, s.b.operator("add", y, z), **attrs)


def take_with_matmul(s: MotifSite) -> n.Var:
    """Take columns either from the product, or from the weights before the multiplication."""
    (rows, columns), inner, width = s.type.shape, s.b.space.extent(), s.b.space.extent()
    x, weights = s.operands((rows, inner), (inner, width))
    mode = s.b.pick("take mode", ("clip", "wrap"))
    picks = [s.b.pick("index", range(-1, width + 1)) for _ in range(columns)]
    indices = s.b.bind("indices", n.Constant.of(picks, "int32"), t.TensorType((columns,), "int32"))
    if s.b.flip("take first"):
        return s.matmul(x, s.b.operator("take", weights, indices, axis=1, mode=mode))
    return s.b.operator("take", s.matmul(x, weights), indices, axis=1, mode=mode)


def permute_with_concat(s: MotifSite) -> n.Var:
    shape, rank = s.type.shape, s.type.rank
    axis = s.b.pick("axis", [at for at, extent in enumerate(shape) if extent > 1])
    cut = s.b.pick("cut", range(1, shape[axis]))
    turn = s.b.pick("rotation", range(1, rank))
    axes = tuple((at + turn) % rank for at in range(rank))
    pieces = [(*shape[:axis], extent, *shape[axis + 1 :]) for extent in (cut, shape[axis] - cut)]
    sources = s.operands(*(tuple(piece[at] for at in np.argsort(axes)) for piece in pieces))
    permuted = s.b.tuple_of(*(s.b.operator("transpose", source, axes=axes) for source in sources))
    return s.b.operator("concatenate", permuted, axis=axis - rank * s.b.flip("negative axis"))


def reshape_chain(s: MotifSite) -> n.Var:
    x, size = s.operand(), s.type.size
    for shape in ((size,), s.b.pick("shape", ((1, size), (size, 1), s.type.shape[::-1]))):
        x = s.b.operator("reshape", x, newshape=shape)
    return s.b.operator("reshape", x, newshape=s.type.shape)


def view_and_source(s: MotifSite) -> n.Var:
    """Use both a reshape and its source, whose shared memory a pass may overwrite in place."""
    source = s.unary(s.operand())
    view = s.b.operator("reshape", source, newshape=(s.type.size,))
    later = s.binary(source, s.unary(source))
    return s.binary(s.b.operator("reshape", s.unary(view), newshape=s.type.shape), later)


def _aliased(s: MotifSite, checked: bool) -> n.Var:
    x = s.operand()
    source = s.binary(x, x if s.b.flip("square") else s.unary(x))
    alias = s.b.bind("checked" if checked else "alias", n.Local(source), s.type, annotated=checked)
    # The memory planner may reuse the source's buffer for this call while the alias is still live.
    return s.b.operator("subtract", alias, s.unary(x))


def common_subexpression(s: MotifSite) -> n.Var:
    x, y = s.operands(s.type.shape, s.type.shape)
    name = s.b.pick("binary", _BINARY)
    first = s.unary(s.b.operator(name, x, y))
    # Swapped operands give a similar expression that a pass must not wrongly merge.
    second = s.b.operator(name, *((y, x) if s.b.flip("swap") else (x, y)))
    return s.b.operator("add", first, second)


def foldable_constants(s: MotifSite) -> n.Var:
    shape = s.b.pick("shape", ((),) if is_batched(s.type) else ((), s.type.shape))
    one, other = (glue.constant(s.b, t.TensorType(shape, s.type.dtype)) for _ in range(2))
    if s.b.flip("constants apart"):
        name = s.b.pick("binary", ("add", "multiply"))
        return s.b.operator(name, s.b.operator(name, s.operand(), one), other)
    return s.binary(s.operand(), s.binary(s.unary(one), other))


def fusible_run(s: MotifSite) -> n.Var:
    start = x = s.operand()
    for _ in range(s.b.pick("length", range(2, 5))):
        x = s.binary(x, start) if s.b.flip("join") and x is not start else s.unary(x)
    return s.b.operator("add", x, start)


def nested_tuples(s: MotifSite) -> n.Var:
    x, y = s.operands(s.type.shape, s.type.shape)
    outer = s.b.tuple_of(s.b.tuple_of(s.unary(x), y), x)
    field = partial(s.b.project, hint="part")
    inner = field(outer, 0)
    return s.binary(s.binary(field(inner, 0), field(inner, 1)), field(outer, 1))


def _anywhere(b: Builder, type_: t.TensorType) -> bool:
    return True


def _reshapable(b: Builder, type_: t.TensorType) -> bool:
    return type_.rank > 0 and type_.size > 0 and b.space.max_rank >= 2 and not is_batched(type_)


def _matrix(b: Builder, type_: t.TensorType) -> bool:
    return type_.rank == 2 and _reshapable(b, type_)


def _concatenable(b: Builder, type_: t.TensorType) -> bool:
    return b.settings.arity > 1 and type_.rank > 1 and type_.size > 1 and _reshapable(b, type_)


MOTIFS: dict[str, tuple[Callable[[Builder, t.TensorType], bool], Callable[[MotifSite], n.Var]]] = {
    "fusible run": (_anywhere, fusible_run),
    "common subexpression": (_anywhere, common_subexpression),
    "foldable constants": (_anywhere, foldable_constants),
    "alias": (_anywhere, lambda s: _aliased(s, checked=False)),
    "checked cast": (_anywhere, lambda s: _aliased(s, checked=True)),
    "nested tuples": (lambda b, _: b.settings.arity > 1, nested_tuples),
    "reshape chain": (_reshapable, reshape_chain),
    "view": (_reshapable, view_and_source),
    "permute with concat": (_concatenable, permute_with_concat),
    "matmul chain": (_matrix, matmul_chain),
    "parallel matmuls": (_matrix, parallel_matmuls),
    "matmul of a sum": (_matrix, matmul_of_sum),
    "take with matmul": (_matrix, take_with_matmul),
}
_OWN_CALLS = 3


def motif(b: Builder, hole: Hole) -> n.Var:
    b.features_built.add("motifs")
    wanted = hole.type
    assert isinstance(wanted, t.TensorType)
    numeric = replace(wanted, dtype="int32") if wanted.dtype == "bool" else wanted
    name = b.pick("motif", [name for name, (fits, _) in MOTIFS.items() if fits(b, numeric)])
    with b.without_empty_extents():
        built = MOTIFS[name][1](MotifSite(b, numeric, hole.budget - _OWN_CALLS))
    return glue.convert(b, built, wanted)


RULES = (Rule("motif", lambda b, hole: isinstance(hole.type, t.TensorType), motif, "motifs", 4),)
