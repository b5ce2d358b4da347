"""The `symbolic` style, which makes one module serve a program at several sizes.

Operators' rules know only concrete extents. So the program is typed and lowered at several sizes,
and each extent that differs among those modules is fitted with an expression such as `n + m`.
The module is run only at sizes that it was fitted to, so it cannot be wrong for any of them.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import TypeAlias

import numpy as np

from kit import limits
from kit.backends.extents import SHAPE, SYMBOLS, binds_its_symbols
from kit.errors import InputError
from kit.ir import nodes as n
from kit.ir.traverse import rewrite
from kit.ir.types import TensorType, is_first_order
from kit.ops import lookup
from kit.ops.tensor import Array
from kit.semantics.typed import TypedProgram

#: A parameter of `main`, and one of its axes.
Axis: TypeAlias = tuple[str, int]
#: The axes that each symbol stands for.
Groups: TypeAlias = tuple[tuple[Axis, ...], ...]
#: The value of each symbol.
Sizes: TypeAlias = tuple[int, ...]
#: Returns a program's draft, or None if it cannot be lowered.
Drafter: TypeAlias = Callable[[TypedProgram], str | None]

_MOST_TRIALS_PER_EXTENT = 24
_ARITHMETIC = re.compile(rf'"{SYMBOLS[0]} [-+*]')


@dataclass(frozen=True)
class Symbols:
    axes: Groups
    #: The program at each of `_sample_sizes`.
    instances: Mapping[Sizes, TypedProgram]
    #: The drafts that its user has made, since each lowers every instance.
    drafts: dict[str, str | None] = field(default_factory=dict)

    def draft(self, drafter: Drafter) -> str | None:
        """Return the draft that serves every instance, or None if their drafts differ too much."""
        drafts = [SHAPE.split(drafter(program) or "") for program in self.instances.values()]
        first = drafts[0]
        if not first[0] or any(other[::2] != first[::2] for other in drafts):
            return None
        for place in range(1, len(first), 2):
            if (shape := self._shape([draft[place] for draft in drafts])) is None:
                return None
            first[place] = shape
        return text if binds_its_symbols(text := "".join(first)) else None

    def resized(self, inputs: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        """Yield the inputs at two other sizes, with their slices dropped or repeated."""
        for sizes in list(self.instances)[-2:]:
            arrays = dict(inputs)
            for axes, size in zip(self.axes, sizes, strict=True):
                for name, axis in axes:
                    arrays[name] = np.take(arrays[name], range(size), axis, mode="wrap")
            yield arrays

    def instance_for(self, inputs: Mapping[str, Array]) -> TypedProgram | None:
        sizes = tuple(inputs[name].shape[axis] for (name, axis), *_ in self.axes)
        return self.instances.get(sizes)

    def _shape(self, shapes: Sequence[str]) -> str | None:
        if len({shape.count(",") for shape in shapes}) > 1:
            return None
        texts = []
        for extents in zip(*(shape.split(",") for shape in shapes), strict=True):
            text = extents[0]
            if len(set(extents)) > 1:
                if not all(extent.strip().isdecimal() for extent in extents):
                    return None
                if not (fitted := _fitted(list(self.instances), list(map(int, extents)))):
                    return None
                text = text.replace(text.strip(), f'"{fitted}"')
            texts.append(text)
        return ",".join(texts)


def find_symbols(program: TypedProgram, drafter: Drafter) -> Symbols | None:
    """Give a symbol to each small set of axes of the inputs that can change size together."""
    types = program.input_types
    # An extent of 1 may be broadcast, and `?` is symbolic already.
    extents = {
        (name, axis): extent
        for name, type_ in types.items()
        for axis, extent in enumerate(type_.shape)
        if extent > 1
    }
    general = _without_annotations(program)

    def tried(axes: Groups) -> tuple[Symbols, str] | None:
        symbols = _typed(general, axes, tuple(extents[first] for first, *_ in axes))
        draft = symbols and symbols.draft(drafter)
        return (symbols, draft) if symbols and draft else None

    has_arithmetic: dict[tuple[Axis, ...], bool] = {}
    for extent in dict.fromkeys(extents.values()):
        free = {axis: None for axis in extents if extents[axis] == extent}
        for group in _groups(tuple(free)):
            if set(group) <= set(free) and (alone := tried((group,))):
                has_arithmetic[group] = bool(_ARITHMETIC.search(alone[1]))
                free = {axis: None for axis in free if axis not in group}
    found = None
    # There are few symbols, so the axes from which other extents are computed get them first.
    for group in sorted(has_arithmetic, key=lambda group: not has_arithmetic[group]):
        axes = _with_group(found.axes if found else (), group, extents)
        if axes and (together := tried(axes)):
            found = together[0]
    return found


def _with_group(axes: Groups, group: tuple[Axis, ...], extents: Mapping[Axis, int]) -> Groups:
    """Give the group a new symbol or, if none is left, one of its extent. Return () if none has."""
    if len(axes) < len(SYMBOLS):
        return (*axes, group)
    for at, other in enumerate(axes):
        if extents[other[0]] == extents[group[0]]:
            return (*axes[:at], other + group, *axes[at + 1 :])
    return ()


def _groups(axes: tuple[Axis, ...]) -> Iterator[tuple[Axis, ...]]:
    smaller = (group for size in range(1, len(axes)) for group in combinations(axes, size))
    yield from islice(smaller, _MOST_TRIALS_PER_EXTENT)
    yield axes


def _sample_sizes(own: Sizes) -> list[Sizes]:
    """Return the program's own sizes, each symbol increased in turn, and two sizes to run at."""
    steps = [tuple(size + (at == i) for i, size in enumerate(own)) for at in range(len(own))]
    larger = tuple(size + 2 + at for at, size in enumerate(own))
    smaller = tuple(size - 1 if size > 2 else size + 5 - at for at, size in enumerate(own))
    return [own, *steps, larger, smaller]


def _typed(program: TypedProgram, axes: Groups, own: Sizes) -> Symbols | None:
    instances = dict.fromkeys(_sample_sizes(own), program)
    # The last size changes every symbol, so most sets of axes fail at once.
    for sizes in reversed(list(instances)[1:]):
        if not (instance := _at_sizes(program, axes, sizes)):
            return None
        instances[sizes] = instance
    *_, last = instances.values()
    if len(instances) < len(own) + 3 or _needs_static_extents(program, last):
        return None
    return Symbols(axes, instances)


def _needs_static_extents(program: TypedProgram, resized: TypedProgram) -> bool:
    """Whether an operand changes size in a call that Relax cannot type with symbolic extents."""
    for call, other in zip(program.module.walk(), resized.module.walk(), strict=True):
        if isinstance(call, n.OpCall) and isinstance(other, n.OpCall):
            types = [program.types[arg] for arg in call.args]
            is_symbolic = types != [resized.types[arg] for arg in other.args]
            if is_symbolic and lookup(call.op).unsupported("symbolic", types, call.attrs):
                return True
    return False


def _at_sizes(program: TypedProgram, axes: Groups, sizes: Sizes) -> TypedProgram | None:
    extents = {axis: size for group, size in zip(axes, sizes, strict=True) for axis in group}
    params = {}
    for param, type_ in zip(program.main.params, program.input_types.values(), strict=True):
        shape = (extents.get((param.name, axis), old) for axis, old in enumerate(type_.shape))
        params[param] = replace(param, annotation=TensorType(tuple(shape), type_.dtype))
    instance = _with_variables(program, params)
    tensors = instance.types.values() if instance else ()
    is_small = all(
        t.size <= limits.EXTRA_INPUT_ELEMENTS for t in tensors if isinstance(t, TensorType)
    )
    return instance if is_small else None


def _without_annotations(program: TypedProgram) -> TypedProgram:
    """Drop the annotations that would fix extents, if inference then finds the same types."""
    annotated = (node for node in program.module.walk() if isinstance(node, n.Var))
    variables = {
        var: replace(var, annotation=None)
        for var in annotated
        if var.annotation and is_first_order(var.annotation) and var not in program.main.params
    }
    for dropped in (variables, {}):
        other = _with_variables(program, dropped, drops_results=True)
        if other and _types_in_order(other) == _types_in_order(program):
            return other
    return program


def _types_in_order(program: TypedProgram) -> list[object]:
    return [program.types.get(node) for node in program.module.walk()]


def _with_variables(
    program: TypedProgram, variables: Mapping[n.Var, n.Var], drops_results: bool = False
) -> TypedProgram | None:
    """Return the program with these variables replaced, or None if it is then ill-typed."""

    def change(_: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var():
                return variables.get(node, node)
            case n.Local(var) if var in variables:
                return replace(node, var=variables[var])
            case n.Function(result_annotation=result) if drops_results and result:
                return replace(node, result_annotation=None) if is_first_order(result) else node
        return node

    functions = {name: rewrite(body, change) for name, body in program.module.functions.items()}
    try:
        module = replace(program.module, functions=functions)
        return type(program).from_module(module, name=program.name)
    except InputError:
        return None


def _fitted(samples: Sequence[Sizes], values: Sequence[int]) -> str | None:
    """Return a sum of multiples of symbols, or a product of them, that has all these values."""
    own, count = samples[0], len(samples[0])
    slopes = [value - values[0] for value in values[1 : count + 1]]
    constant = values[0] - int(np.dot(slopes, own))
    if list(np.dot(samples, slopes) + constant) == list(values):
        scaled = zip(SYMBOLS, slopes, strict=False)
        terms = [(f"{name} * {abs(slope)}".removesuffix(" * 1"), slope) for name, slope in scaled]
        terms = sorted([*terms, (str(abs(constant)), constant)], key=lambda term: term[1] < 0)
        signed = (f"{'-' if factor < 0 else '+'} {text}" for text, factor in terms if factor)
        return " ".join(signed).removeprefix("+ ")
    used = [at for at, slope in enumerate(slopes) if slope]
    products = [math.prod(sizes[at] for at in used) for sizes in samples]
    factor = values[0] // products[0]
    if [factor * product for product in products] == list(values):
        return " * ".join([*(SYMBOLS[at] for at in used), str(factor)]).removesuffix(" * 1")
    return None
