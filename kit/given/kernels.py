"""Calls of prim_funcs, whose insides the kit does not read."""

import ast
import textwrap
from collections.abc import Collection

from kit.given.annotations import declared, match_all
from kit.given.expressions import Scope
from kit.given.parameters import Parameters
from kit.given.syntax import Syntax, head
from kit.given.terms import Invalid, Unread, fields_of, opaque
from kit.ir.names import NameSupply
from kit.tvmscript import dotted


def check_call(call: ast.expr, syntax: Syntax, scope: Scope) -> None:
    """Raises `Invalid` if it gives a prim_func other buffers than that takes."""
    if not (isinstance(call, ast.Call) and head(call) == "R.call_tir" and len(call.args) > 1):
        return
    kernel = syntax.kernels.get(dotted(call.args[0]).rpartition(".")[2])
    if kernel and (result := declared(call)):
        try:
            args = fields_of(scope.value(call.args[1]))
            args += fields_of(opaque(result.type(scope.extents)))
            wanted = list(Parameters(kernel).annotations.values())
            if len(wanted) == len(args):
                match_all(list(zip(wanted, args, strict=True)), {})
        except Invalid as misfit:
            raise Invalid(f"in the call of {kernel.name}, {misfit}") from None
        except Unread:
            return


def with_caller(source: str, kernel: str, written: Collection[str]) -> tuple[str, str]:
    """The module with a function that hands the kernel its arguments, and that function's name.

    Every buffer is an input, so none starts unwritten. Those that it writes are the result.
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
    caller = f"""
@R.function(pure=False)  # Added by Relay Lab, to call the kernel.
def {name}({params}):
    _ = {syntax.module.name}.{kernel}({", ".join(leaves)})
    return {ast.unparse(ast.Tuple([ast.Name(each) for each in leaves if each in written]))}
"""
    lines, end = source.split("\n"), syntax.module.end_lineno
    indent = lines[syntax.kernels[kernel].lineno - 1][: syntax.kernels[kernel].col_offset]
    return "\n".join([*lines[:end], textwrap.indent(caller, indent), *lines[end:]]), name
