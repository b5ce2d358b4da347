"""Calling a prim_func that no Relax function calls."""

import ast
import textwrap
from collections.abc import Collection

from kit.given.parameters import Parameters
from kit.given.syntax import Syntax
from kit.ir.names import NameSupply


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
