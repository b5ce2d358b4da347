"""A module in any release's spelling, put into that of another. Its meaning is kept.

A rule looks at the source and gives changes, and must give none once they are made. What a
release truly lacks is left as it is, for its parser to refuse.
"""

import ast
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping

from kit.backends.target_strings import parsed_target
from kit.formats.common.python import (
    argument,
    callee,
    calls,
    dotted,
    elements,
    functions,
    keyword,
    string,
)
from kit.formats.ported import Ported
from kit.formats.tvmscript.allow_list import SCALAR_TYPE
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.porting import prim_funcs, symbols
from kit.upstream.releases import Release, release_for

Rule = Callable[[Document], Iterator[Change]]

_MOST_ROUNDS = 20


@functools.lru_cache(maxsize=64)
def port(source: str, release: str) -> Ported:
    """`release` is such as "0.25" or "0.19.0"."""
    document = Document(source)
    for why, rule in _rules(release_for(release)):
        # Changes within changes wait for the next round.
        for _ in range(_MOST_ROUNDS):
            if not document.apply(rule(document), why):
                break
    return Ported(document.text, tuple(sorted(document.edits, key=lambda edit: edit.line)))


_TARGET = re.compile(r"(llvm|c|cuda|opencl|metal|vulkan|webgpu|rocm|nvptx)( +-+\w\S*)+ *")
_TAKE_TARGETS = ("T.target", "I.vdevice")
_BLOCKS = {"T.block": "T.sblock", "T.block_attr": "T.sblock_attr"}
_TYPE_KEYWORDS = {"out_sinfo": "out_ty", "sinfo_args": "ty_args", "struct_info": "ty"}
_CONTAINERS = {
    "runtime.Array": "ffi.Array",
    "runtime.ArrayGetItem": "ffi.ArrayGetItem",
    "runtime.TVMArrayCreateView": "runtime.TVMTensorCreateView",
}
_DERIVATIONS = {"tvm.relax.struct_info.infer_view_sinfo": "tvm.relax.type.infer_view_ty"}
#: Arguments that only some releases take, with the values that the others always behave as.
_ONLY_WITH_STRUCT_INFO = {
    "is_size_var": None,
    "axis_separators": "[]",
    "input_axis_separators": "[]",
}
_ONLY_WITH_TIRX = {
    "R.take": {"mode": "'fast'"},
    "R.nn.batch_norm": {"training": "True"},
    "R.hint_on_device": {"memory_scope": "'global'"},
}


def _rules(release: Release) -> Iterator[tuple[str, Rule]]:
    yield "TVM prints this, but does not parse it", _unparsable_prints
    if release.has_tirx:
        yield "Lets and allocations are spelled apart from variables", prim_funcs.bindings_to_new
        yield "Kernels with blocks are marked", prim_funcs.mark_schedulable
        yield "Blocks are sblocks", _names(_BLOCKS)
        yield "TIR's attributes are TIRx's", _attribute_prefix("tir.", "tirx.")
        yield "Flags among attributes are plain", _plain_attributes
        yield "Containers are the FFI's", _strings(_CONTAINERS)
        yield "Targets are dictionaries", _target_strings
    else:
        yield "A mutable scalar is a buffer", prim_funcs.variables_to_buffers
        yield "Lets and allocations have their old spellings", prim_funcs.bindings_to_old
        yield "Kernels are not marked", _drop("T.prim_func", {"s_tir": None})
        yield "An attribute is set one at a time", prim_funcs.attributes_to_old
        yield "Sblocks are blocks", _names(_reverse(_BLOCKS))
        yield "Sblocks are blocks", _names({"T.sblock_alloc_buffer": "T.alloc_buffer"})
        yield "TIRx's attributes are TIR's", _attribute_prefix("tirx.", "tir.")
        yield "Containers are the runtime's", _strings(_reverse(_CONTAINERS))
        yield "This release always does so", _allocation_devices
        for function, defaults in _ONLY_WITH_TIRX.items():
            yield "This release always does so", _drop(function, defaults)
    if not release.has_struct_info:
        yield "Struct info is a type", _type_keywords(_TYPE_KEYWORDS)
        yield "Struct info is a type", _strings(_DERIVATIONS)
        yield '"void" no longer stands for no dtype', _void_dtypes
        yield "This release has no such option", _drop(None, _ONLY_WITH_STRUCT_INFO)
        yield "A scalar's type has no value", _prim_values
        yield "A kernel's scalars are among its arguments", prim_funcs.scalars_to_arguments
    else:
        yield "A type is struct info", _type_keywords(_reverse(_TYPE_KEYWORDS))
        yield "A type is struct info", _strings(_reverse(_DERIVATIONS))
        yield "Any is Object", _names({"R.Any": "R.Object"})
        yield "Relax's scalars are Prims", _scalar_annotations
        yield "A kernel's scalars are its tir_vars", prim_funcs.scalars_to_tir_vars
    if not release.has_type_variables:
        yield "Symbolic extents are quoted", symbols.quote_type_variables
    yield "Buffers of symbolic extent are matched", symbols.match_buffers(release)
    if not release.has_type_variables:
        yield "Symbolic extents are quoted", symbols.drop_type_variables


def _reverse(table: Mapping[str, str]) -> dict[str, str]:
    return {new: old for old, new in table.items()}


def _names(table: Mapping[str, str]) -> Rule:
    def rule(document: Document) -> Iterator[Change]:
        for node in ast.walk(document.tree):
            if isinstance(node, ast.Attribute) and dotted(node) in table:
                yield document.replace(node, table[dotted(node)])

    return rule


def _strings(table: Mapping[str, str]) -> Rule:
    def rule(document: Document) -> Iterator[Change]:
        for node in ast.walk(document.tree):
            if isinstance(node, ast.Constant) and (text := string(node) or "") in table:
                yield document.replace(node, f'"{table[text]}"')

    return rule


def _type_keywords(table: Mapping[str, str]) -> Rule:
    def rule(document: Document) -> Iterator[Change]:
        for node in ast.walk(document.tree):
            if isinstance(node, ast.keyword) and node.arg and node.arg in table:
                yield document.rename(node, table[node.arg])
            elif isinstance(node, ast.Attribute) and node.attr in table:
                end = document.end(node)
                yield Change(end - len(node.attr), end, table[node.attr])

    return rule


def _attribute_prefix(old: str, new: str) -> Rule:
    def rule(document: Document) -> Iterator[Change]:
        for node in ast.walk(document.tree):
            for key in node.keys if isinstance(node, ast.Dict) else ():
                if key and (text := string(key) or "").startswith(old):
                    yield document.replace(key, json.dumps(new + text.removeprefix(old)))

    return rule


def _plain_attributes(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "T.func_attr", "R.func_attr"):
        table = argument(call, 0)
        for value in table.values if isinstance(table, ast.Dict) else ():
            match value:
                case ast.Call(_, [ast.Constant(int()) as number]) if callee(value) == "T.bool":
                    yield document.replace(value, str(bool(number.value)))


def _drop(function: str | None, defaults: Mapping[str, str | None]) -> Rule:
    """Leave out keywords, of one function or of any, that have these values. None is any value."""

    def rule(document: Document) -> Iterator[Change]:
        for call in calls(document.tree, *filter(None, [function])):
            for each in call.keywords:
                if defaults.get(each.arg or "", "") in (None, ast.unparse(each.value)):
                    yield document.drop(call, each)

    return rule


def _void_dtypes(document: Document) -> Iterator[Change]:
    for call in calls(document.tree):
        for each in call.keywords if callee(call).startswith("R.") else ():
            if each.arg in ("dtype", "out_dtype") and string(each.value) in ("void", ""):
                yield document.drop(call, each)


def _allocation_devices(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "R.memory.alloc_tensor", "R.vm.alloc_tensor"):
        if len(call.args) == 5 and ast.unparse(call.args[4]) in ("0", "R.prim_value(0)"):
            yield document.drop(call, call.args[4])


def _prim_values(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "R.Prim"):
        if value := keyword(call, "value"):
            spelled = callee(value.value)
            dtype = spelled.removeprefix("T.") if SCALAR_TYPE.fullmatch(spelled) else "int64"
            yield document.replace(call, f'R.Prim("{string(argument(call, 0, "dtype")) or dtype}")')


def _scalar_annotations(document: Document) -> Iterator[Change]:
    for function in functions(document.tree, "R.function"):
        called = {call.func for call in calls(function)}
        for node in ast.walk(function):
            is_type = isinstance(node, ast.Attribute) and SCALAR_TYPE.fullmatch(dotted(node))
            if is_type and isinstance(node, ast.Attribute) and node not in called:
                yield document.replace(node, f'R.Prim("{node.attr}")')
            match node:
                case ast.AnnAssign(_, annotation, ast.Constant() | ast.BinOp() as value):
                    if SCALAR_TYPE.fullmatch(dotted(annotation)):
                        yield document.replace(value, f"R.prim_value({document.of(value)})")


def _target_strings(document: Document) -> Iterator[Change]:
    """A script may hand one to a function that takes no dictionary, so there it is JSON."""
    for node in ast.walk(document.tree):
        if isinstance(node, ast.Constant) and _TARGET.fullmatch(text := string(node) or ""):
            target = parsed_target(text)
            is_script = not any(node in ast.walk(x) for x in calls(document.tree, *_TAKE_TARGETS))
            yield document.replace(node, repr(json.dumps(target) if is_script else target))


def _unparsable_prints(document: Document) -> Iterator[Change]:
    for call in calls(document.tree):
        name = callee(call)
        if name == "R.const" and call.args and string(call.args[0]) in ("inf", "-inf", "nan"):
            yield document.replace(call.args[0], f"float({document.of(call.args[0])})")
        elif name == "R.nn.pad":
            yield from _pad_value(document, call)
        elif name.startswith(("R.invoke_", "R.call_builtin")):
            types = keyword(call, "ty_args") or keyword(call, "sinfo_args")
            for each in elements(types.value if types else None):
                if dotted(each).startswith("R."):
                    yield document.replace(each, f"{dotted(each)}()")


def _pad_value(document: Document, call: ast.Call) -> Iterator[Change]:
    """Its place among the arguments has moved twice, and it was once a tensor."""
    if len(call.args) == 2 and keyword(call, "pad_width"):
        yield document.replace(call.args[1], f"pad_value={document.of(call.args[1])}")
    elif len(call.args) > 2:
        name = "pad_mode" if string(call.args[-1]) else "pad_value"
        yield document.replace(call.args[-1], f"{name}={document.of(call.args[-1])}")
    elif (given := keyword(call, "pad_value")) and callee(given.value) == "R.const":
        for constant in calls(given.value, "R.const"):
            if number := argument(constant, 0, "value"):
                yield document.replace(constant, document.of(number))
