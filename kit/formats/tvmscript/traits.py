"""Finds the traits of a TVMScript module."""

import ast
import re

from kit.formats.common.python import argument, callee, calls, dotted, keyword, string
from kit.formats.traits import Traits
from kit.formats.tvmscript.allow_list import PACKED_CALLS
from kit.formats.tvmscript.syntax import Syntax, global_symbols

_FLOAT = re.compile(r"(?:T\.)?(b?float\d+)(?:_e\dm\d\w*|x\d+)?")
_GPU_THREAD = re.compile(r"(?:thread|block)Idx\.[xyz]")
_CHANGED_BETWEEN_RELEASES = re.compile(
    r"R\.(?:nn\.batch_norm|nn\.avg_pool[13]d|image\.resize.d|round)|T\.(?:round|nearbyint)"
)


def traits_of(syntax: Syntax, trusted: bool) -> Traits:
    nodes = list(ast.walk(syntax.module))
    strings = set(filter(None, map(string, nodes)))
    names = strings | {dotted(node) for node in nodes if isinstance(node, ast.Attribute)}
    packed = {string(argument(call, 0)) for call in calls(syntax.module, *PACKED_CALLS)}
    defined = global_symbols(syntax.module) | {*syntax.functions, *syntax.kernels}
    return Traits(
        float_dtypes=frozenset(found[1] for found in map(_FLOAT.fullmatch, names) if found),
        depends_on_release=any(map(_depends_on_release, calls(syntax.module))),
        external_calls=frozenset(filter(None, packed - defined)),
        marks_weights="num_input" in strings,
        has_kernels=bool(syntax.kernels),
        has_untrusted_kernels=bool(syntax.kernels) and not trusted,
        binds_gpu_threads=any(map(_GPU_THREAD.fullmatch, strings)),
    )


def _depends_on_release(call: ast.Call) -> bool:
    axis = keyword(call, "axis")
    has_no_axes = axis is not None and isinstance(axis.value, ast.List) and not axis.value.elts
    return has_no_axes or bool(_CHANGED_BETWEEN_RELEASES.fullmatch(callee(call)))
