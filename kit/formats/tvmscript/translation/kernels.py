"""Calls of prim_funcs: how they are read, and how a lone one is called."""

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
    #: Whether the kit calls it on the inputs themselves, so that nothing runs after it.
    is_entry: bool = False


def call_in_relax(
    call: ast.Call, syntax: Syntax, scope: RelaxScope
) -> tuple[KernelCall, list[Term]]:
    """Reads `R.call_tir` or one of its kin, and returns the call with its operands.

    Raises `Invalid` if it gives the kernel other buffers than that takes.
    """
    kernel = syntax.kernels.get(dotted(call.args[0]).rpartition(".")[2])
    listed, annotation = argument(call, 1, "args"), declared(call)
    if not (kernel and listed and annotation):
        raise Untranslatable(f"the kit does not follow `{ast.unparse(call)[:40]}`")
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
            raise Untranslatable("tir_vars that are not a shape")
        values += extents
    _check_fit(kernel, values)
    return _call(kernel, values, outputs, result)


def call_of_entry(
    kernel: ast.FunctionDef, values: list[Any], syntax: Syntax
) -> tuple[KernelCall, list[Term]]:
    """The call that `with_caller` makes."""
    written = set(map(identifier, syntax.written_buffers(kernel)))
    outputs = [at for at, name in enumerate(Parameters(kernel).leaves) if name in written]
    returned = [type_] if (type_ := returned_type(kernel)) else []
    if not (outputs or returned):
        raise Untranslatable(
            f"{kernel.name} writes no buffer and returns no number, so it has no result"
        )
    if not all(isinstance(values[at], Term) for at in outputs):
        raise Untranslatable(f"{kernel.name} uses a number as a buffer")
    result = TupleType((*(values[at].type for at in outputs), *returned))
    call, operands = _call(kernel, values, outputs, result)
    return replace(call, is_entry=True), operands


def _call(
    kernel: ast.FunctionDef, values: Sequence[Any], outputs: Sequence[int], result: Type
) -> tuple[KernelCall, list[Term]]:
    operands = [value for value in values if isinstance(value, Term)]
    arguments = tuple(None if isinstance(value, Term) else value for value in values)
    if not all(isinstance(term.type, TensorType) for term in operands) or not all(
        isinstance(value, Term | TensorType | int | float) for value in values
    ):
        raise Untranslatable(f"{kernel.name} is given something other than tensors and numbers")
    return KernelCall(kernel, arguments, tuple(outputs), result), operands


def _inplace_indices(call: ast.Call, scope: RelaxScope, count: int) -> tuple[int, ...]:
    """For each result, the argument that it overwrites, or -1."""
    if head(call) != "R.call_tir_inplace":
        return (-1,) * count
    node = argument(call, 2, "inplace_indices")
    indices = node and scope.value(node)
    indices = indices if isinstance(indices, tuple) else (indices,)
    if len(indices) != count or not all(isinstance(index, int) for index in indices):
        raise Invalid("inplace_indices must have one integer for each result")
    return indices


def _check_fit(kernel: ast.FunctionDef, values: list[Any]) -> None:
    wanted = list(Parameters(kernel).annotations.values())
    given = [opaque(value) if isinstance(value, TensorType) else value for value in values]
    if len(wanted) != len(given):
        raise Invalid(f"{kernel.name} takes {len(wanted)} arguments, not {len(given)}")
    pairs = list(zip(wanted, given, strict=True))
    names = (parameter.arg for parameter in kernel.args.args)
    known = {name: x for name, x in zip(names, given, strict=True) if isinstance(x, int)}
    try:
        match_all(pairs, known)
    except Invalid as misfit:
        raise Invalid(f"in the call of {kernel.name}, {misfit}") from None
    except Untranslatable:  # The evaluator knows more ways to write an extent, and checks it then.
        return


def with_caller(source: str, kernel: str, written: Collection[str]) -> tuple[str, str]:
    """The module with a function that hands the kernel its arguments, and that function's name.

    Every buffer is an input, so none starts unwritten. The result is those that it writes, and
    then the number that it returns, if any.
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
    results = [each for each in leaves if each in written] + ([number] if number else [])
    caller = f"""
@R.function(pure=False)  # Added by Relay Lab, to call the kernel.
def {name}({params}):
    {number or "_"} = {syntax.module.name}.{kernel}({", ".join(leaves)})
    return {ast.unparse(ast.Tuple(list(map(ast.Name, results))))}
"""
    document = Document(source)
    document.apply([document.append(syntax.module, caller)])
    return document.text, name
