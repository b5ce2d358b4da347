"""The rule that calls a prelude function, with arguments that meet its preconditions."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

from kit.generator import bodies, glue
from kit.generator.builder import RISKY_BUDGET, BudgetSplitter, Builder, Rule, is_unbatched
from kit.generator.choices import Hole
from kit.generator.rules.control import build_if
from kit.generator.rules.data import constructed
from kit.generator.rules.recursion import count, is_done
from kit.generator.types import type_argument
from kit.ir import nodes as n
from kit.ir import types as t
from kit.semantics.prelude import prelude
from kit.semantics.unify import Unifier, is_unknown

_NON_RECURSIVE = ("id", "compose", "flip", "hd", "tl")
_MIN_LENGTH = 2


def _long_list(b: Builder, hole: Hole) -> n.Var:
    type_ = cast(t.DataType, hole.type)
    holes = [Hole(type_.args[0])] * _MIN_LENGTH + [Hole(type_, unfoldings=0)]
    *heads, items = b.build_each(holes, hole.budget)
    for head in reversed(heads):
        items = constructed(b, type_, "Cons", [head, items])
    return items


def _index(b: Builder, hole: Hole) -> n.Var:
    return b.scalar(b.pick("index", range(_MIN_LENGTH)))


def _countdown(b: Builder, hole: Hole) -> n.Var:
    """Build the step function of an unfold, which returns None when its counter reaches 0."""
    option = cast(t.DataType, cast(t.FuncType, hole.type).result)
    pair = cast(t.TupleType, option.args[0])
    counter = b.variable("n", t.INT32, annotated=True)

    def some() -> n.Var:
        lower = b.operator("subtract", counter, b.scalar(1))
        item = b.build(Hole(pair.fields[1], hole.budget))
        return constructed(b, option, "Some", [b.tuple_of(lower, item)])

    def branch() -> n.Var:
        done = is_done(b, counter)
        return build_if(b, done, lambda: constructed(b, option, "None", []), some, option)

    function = n.Function((counter,), bodies.body(b, b.nested("function"), [], branch), option)
    return b.bind("next", function, hole.type)


# Builders for the arguments that have a precondition, by function and position.
_PRECONDITIONS: dict[str, dict[int, Callable[[Builder, Hole], n.Var]]] = {
    "hd": {0: _long_list},
    "tl": {0: _long_list},
    "nth": {0: _long_list, 1: _index},
    "update": {0: _long_list, 1: _index},
    "foldr1": {1: _long_list},
    "iterate": {1: lambda b, _: count(b)},
    "unfoldl": {0: _countdown, 1: lambda b, _: count(b)},
    "unfoldr": {0: _countdown, 1: lambda b, _: count(b)},
}


@cache
def _signatures() -> dict[str, t.FuncType]:
    return {
        name: t.FuncType(
            tuple(cast(t.Type, param.annotation) for param in function.params),
            cast(t.Type, function.result_annotation),
            function.type_params,
        )
        for name, function in prelude().functions.items()
        if name != "rev_onto"
    }


def _is_allowed(b: Builder, name: str) -> bool:
    signature = _signatures()[name]
    higher_order = any(isinstance(param, t.FuncType) for param in signature.params)
    return (
        max(2, len(signature.params)) <= b.settings.arity
        and ("closures" in b.features or not higher_order)
        and (b.settings.recursion > 0 or name in _NON_RECURSIVE)
        and (b.room >= 2 or not name.startswith("unfold"))
    )


def _type_arguments(name: str, result: t.Type) -> dict[t.TypeParam, t.Type] | None:
    """Return the type arguments that `result` forces, or None if the function cannot return it."""
    unifier, signature = Unifier(), _signatures()[name]
    unknowns = {param: unifier.unknown() for param in signature.type_params}
    if not unifier.unify(t.substitute(signature.result, unknowns), result):
        return None
    solved = {param: unifier.resolve(unknown) for param, unknown in unknowns.items()}
    return {param: type_ for param, type_ in solved.items() if not is_unknown(type_)}


def _can_fill(b: Builder, name: str, wanted: t.Type) -> bool:
    if isinstance(wanted, t.TensorType):
        return True  # Any result can be converted to a tensor.
    arguments = _type_arguments(name, wanted)
    if arguments and b.avoids("function_type_arguments"):
        return not any(isinstance(type_, t.FuncType) for type_ in arguments.values())
    return arguments is not None


def _candidates(b: Builder, wanted: t.Type) -> Iterator[str]:
    return (name for name in _signatures() if _is_allowed(b, name) and _can_fill(b, name, wanted))


def prelude_call(b: Builder, hole: Hole) -> n.Var:
    name = b.pick("prelude function", list(_candidates(b, hole.type)))
    signature = _signatures()[name]
    arguments = _type_arguments(name, hole.type) or {}
    if name.startswith("unfold"):
        arguments[signature.type_params[0]] = t.INT32
    for param in signature.type_params:
        arguments[param] = arguments.get(param) or type_argument(b, hole.type, 1)
    budgets = BudgetSplitter(b, min(hole.budget, RISKY_BUDGET))
    args = []
    for at, param_type in enumerate(signature.params):
        build = _PRECONDITIONS.get(name, {}).get(at, Builder.build)
        share = budgets.share(len(signature.params) - at)
        args.append(build(b, Hole(t.substitute(param_type, arguments), share)))
    result = b.call(name, args, t.substitute(signature.result, arguments))
    if not isinstance(hole.type, t.TensorType):
        return result
    tensor = bodies.extract_tensor(b, result, hole.type)
    return glue.convert(b, tensor, hole.type) if tensor else b.build(Hole(hole.type))


def _applies(b: Builder, hole: Hole) -> bool:
    return is_unbatched(b, hole) and any(_candidates(b, hole.type))


RULES = (Rule("prelude", _applies, prelude_call, "adt", cost=4),)
