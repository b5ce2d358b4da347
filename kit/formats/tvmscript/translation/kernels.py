"""Translates calls to prim_funcs, and adds a Relax caller for a prim_func that is the entry."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kit.formats.common.python import argument, dotted, keyword
from kit.formats.tvmscript.editing import Document
from kit.formats.tvmscript.kernels import returned_type
from kit.formats.tvmscript.syntax import Syntax, head
from kit.formats.tvmscript.translation.annotations import declared, match_all
from kit.formats.tvmscript.translation.expressions import RelaxScope
from kit.formats.tvmscript.translation.parameters import Parameters
from kit.formats.tvmscript.translation.terms import Invalid, Term, Untranslatable, fields_of, opaque
from kit.ir.names import NameSupply, identifier
from kit.ir.types import TensorType, TupleType, Type


@dataclass(frozen=True)
class KernelCall:
    kernel: ast.FunctionDef
    #: For each parameter: a number, the type of a new buffer, or None for the call's next operand.
    arguments: tuple[float | TensorType | None, ...]
    #: The positions of the parameters that make up the result.
    outputs: tuple[int, ...]
    result: Type
    #: Whether the kernel is the entry. It then gets the inputs directly, and nothing runs after it.
    is_entry: bool = False


def call_in_relax(
    call: ast.Call, syntax: Syntax, scope: RelaxScope
) -> tuple[KernelCall, list[Term]]:
    """Translate `R.call_tir` or a variant. Raise `Invalid` if its arguments do not fit."""
    kernel = syntax.kernels.get(dotted(call.args[0]).rpartition(".")[2])
    listed, annotation = argument(call, 1, "args"), declared(call)
    if not (kernel and listed and annotation):
        raise Untranslatable(f"the kit cannot translate `{ast.unparse(call)[:40]}`")
    given = scope.value(listed)
    values: list[Any] = list(given) if isinstance(given, tuple) else fields_of(given)
    result = annotation.type(scope.extents)
    types = [field.tensor_type for field in fields_of(opaque(result))]
    outputs, inputs = [], len(values)
    for type_, at in zip(types, _inplace_indices(call, scope, len(types)), strict=True):
        if at == -1:
            values.append(type_)
        elif at not in range(inputs) or getattr(values[at], "type", None) != type_:
            raise Invalid(f"argument {at} of {kernel.name} cannot hold the result {type_}")
        outputs.append(len(values) - 1 if at == -1 else at)
    if (scalars := keyword(call, "tir_vars")) and (extents := scope.value(scalars.value)):
        if not isinstance(extents, tuple):
            raise Untranslatable("tir_vars is not an R.shape")
        values += extents
    _check_fit(kernel, values)
    return _call(kernel, values, outputs, result)


def call_of_entry(
    kernel: ast.FunctionDef, values: list[Any], syntax: Syntax
) -> tuple[KernelCall, list[Term]]:
    """Translate the call that `with_caller` adds."""
    written = set(map(identifier, syntax.written_buffers(kernel)))
    outputs = [at for at, name in enumerate(Parameters(kernel).leaves) if name in written]
    returned = [type_] if (type_ := returned_type(kernel)) else []
    if not (outputs or returned):
        raise Untranslatable(f"the prim_func {kernel.name} writes no buffer and returns no value")
    if not all(isinstance(values[at], Term) for at in outputs):
        raise Untranslatable(f"{kernel.name} uses a scalar parameter as a buffer")
    result = TupleType((*(values[at].type for at in outputs), *returned))
    call, operands = _call(kernel, values, outputs, result)
    return replace(call, is_entry=True), operands


def _call(
    kernel: ast.FunctionDef, values: Sequence[Any], outputs: Sequence[int], result: Type
) -> tuple[KernelCall, list[Term]]:
    operands = [value for value in values if isinstance(value, Term)]
    arguments = tuple(None if isinstance(value, Term) else value for value in values)
    kinds = (value.type if isinstance(value, Term) else value for value in values)
    if not all(isinstance(kind, TensorType | int | float) for kind in kinds):
        raise Untranslatable(f"{kernel.name} has an argument that is not a tensor or a scalar")
    return KernelCall(kernel, arguments, tuple(outputs), result), operands


def _inplace_indices(call: ast.Call, scope: RelaxScope, count: int) -> tuple[int, ...]:
    """Return the index of the argument that each result overwrites, or -1 for a new tensor."""
    if head(call) != "R.call_tir_inplace":
        return (-1,) * count
    node = argument(call, 2, "inplace_indices")
    indices = node and scope.value(node)
    indices = indices if isinstance(indices, tuple) else (indices,)
    if len(indices) != count or not all(isinstance(index, int) for index in indices):
        raise Invalid("inplace_indices must have one integer for each result")
    return indices


def _check_fit(kernel: ast.FunctionDef, values: list[Any]) -> None:
    wanted = Parameters(kernel).annotations
    given = [opaque(value) if isinstance(value, TensorType) else value for value in values]
    if len(wanted) != len(given):
        raise Invalid(f"{kernel.name} takes {len(wanted)} arguments, not {len(given)}")
    names = (parameter.arg for parameter in kernel.args.args)
    known = {name: arg for name, arg in zip(names, given, strict=True) if isinstance(arg, int)}
    try:
        match_all(list(zip(wanted, given, strict=True)), known)
    except Invalid as mismatch:
        raise Invalid(f"in the call of {kernel.name}, {mismatch}") from None
    except Untranslatable:  # The kernel evaluator supports more forms of extent, and checks later.
        return


def with_caller(source: str, kernel: str, written: Collection[str]) -> tuple[str, str]:
    """Add a Relax function that calls the kernel. Return the new source and the function's name.

    Every buffer is an input, so none is uninitialised. The function returns the buffers that the
    kernel writes, followed by the kernel's return value if it has one.
    """
    syntax = Syntax(source, "<module>")
    leaves = Parameters(syntax.kernels[kernel]).leaves
    name = NameSupply([*syntax.kernels, *syntax.functions]).fresh("main")
    params = ", ".join(
        f'{param}: R.Prim("{leaf.dtype}")'
        if leaf.kind == "number"
        else f'{param}: R.Tensor(dtype="{leaf.dtype}", ndim={len(leaf.extents or ())})'
        for param, leaf in leaves.items()
    )
    number = NameSupply(leaves).fresh("returned") if returned_type(syntax.kernels[kernel]) else None
    results = [leaf for leaf in leaves if leaf in written] + ([number] if number else [])
    caller = f"""
@R.function(pure=False)  # A wrapper that calls the kernel.
def {name}({params}):
    {number or "_"} = {syntax.module.name}.{kernel}({", ".join(leaves)})
    return {ast.unparse(ast.Tuple(list(map(ast.Name, results))))}
"""
    document = Document(source)
    document.apply([document.append(syntax.module, caller)])
    return document.text, name
