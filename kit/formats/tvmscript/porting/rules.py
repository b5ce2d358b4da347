"""Ports a module to the TVMScript syntax of a given release, without changing its meaning.

A rule yields changes to the source, and must yield none once they have been applied. A feature that
the release does not have is left as it is, for the release's parser to reject.
"""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial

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
from kit.formats.tvmscript.syntax import nodes_in
from kit.upstream.releases import Release, release_for

Rule = Callable[[Document], Iterator[Change]]

_MAX_ROUNDS = 20


@lru_cache(maxsize=64)
def port(source: str, release: str) -> Ported:
    """Port the source to a release such as "0.25" or "0.19.0"."""
    document = Document(source)
    for why, rule in _rules(release_for(release)):
        # A change that is nested in another change is applied in the next round.
        for _ in range(_MAX_ROUNDS):
            if not document.apply(rule(document), why):
                break
    return Ported(document.text, tuple(sorted(document.edits, key=lambda edit: edit.line)))


_TARGET = re.compile(r"(llvm|c|cuda|opencl|metal|vulkan|webgpu|rocm|nvptx)( +-+\w\S*)+ *")
_TAKE_TARGETS = ("T.target", "I.vdevice")
_BLOCKS = {"T.block": "T.sblock", "T.block_attr": "T.sblock_attr"}
_TYPE_NAMES = {"out_sinfo": "out_ty", "sinfo_args": "ty_args", "struct_info": "ty"}
_CONTAINERS = {
    "runtime.Array": "ffi.Array",
    "runtime.ArrayGetItem": "ffi.ArrayGetItem",
    "runtime.TVMArrayCreateView": "runtime.TVMTensorCreateView",
}
_DERIVATIONS = {"tvm.relax.struct_info.infer_view_sinfo": "tvm.relax.type.infer_view_ty"}
#: Keywords that only some releases accept, with the value that the other releases imply.
_REMOVED_KEYWORDS = {"is_size_var": None, "axis_separators": "[]", "input_axis_separators": "[]"}
_ADDED_KEYWORDS = {
    "R.take": {"mode": "'fast'"},
    "R.nn.batch_norm": {"training": "True"},
    "R.hint_on_device": {"memory_scope": "'global'"},
}


def _rules(release: Release) -> Iterator[tuple[str, Rule]]:
    """Yield the rules in the order in which they run, each with the title that users see."""
    yield "Syntax that TVM prints but cannot parse was replaced", _unparsable_prints
    if release.has_tirx:
        yield "TIRx uses T.let, T.decl_buffer and T.sblock_alloc_buffer", prim_funcs.bindings_to_new
        yield "A prim_func written before TIRx needs s_tir=True", prim_funcs.mark_schedulable
        yield "T.block was renamed to T.sblock", partial(_names, _BLOCKS)
        yield "tir.* attributes were renamed to tirx.*", partial(_attribute_prefix, "tir.", "tirx.")
        yield "func_attr takes True or False instead of T.bool", _plain_attributes
        yield "Packed functions such as runtime.Array were renamed", partial(_strings, _CONTAINERS)
        yield "Target options must be a dictionary or JSON, not flags", _target_strings
    else:
        yield "Before TIRx, a mutable scalar must be a buffer", prim_funcs.variables_to_buffers
        yield "T.let and TIRx's T.alloc_* calls need their older forms", prim_funcs.bindings_to_old
        yield "T.prim_func has no s_tir argument", partial(_drop, "T.prim_func", {"s_tir": None})
        yield "T.attr takes a key and a value, not a dictionary", prim_funcs.attributes_to_old
        blocks = _reverse(_BLOCKS) | {"T.sblock_alloc_buffer": "T.alloc_buffer"}
        yield "T.sblock is called T.block", partial(_names, blocks)
        yield "tirx.* attributes are called tir.*", partial(_attribute_prefix, "tirx.", "tir.")
        containers = _reverse(_CONTAINERS)
        yield "Packed functions such as ffi.Array have older names", partial(_strings, containers)
        yield "alloc_tensor has no device argument", _allocation_devices
        for function, defaults in _ADDED_KEYWORDS.items():
            yield f"{function} has no {min(defaults)} argument", partial(_drop, function, defaults)
    if not release.has_struct_info:
        yield "StructInfo was replaced by Type", partial(_type_names, _TYPE_NAMES)
        yield "StructInfo was replaced by Type", partial(_strings, _DERIVATIONS)
        yield 'An unspecified dtype is omitted instead of being "void"', _void_dtypes
        drop_removed = partial(_drop, None, _REMOVED_KEYWORDS)
        yield "is_size_var and axis_separators were removed", drop_removed
        yield "R.Prim no longer takes a value", _prim_values
        yield ("R.call_tir takes scalars in args, not in tir_vars", prim_funcs.scalars_to_arguments)
    else:
        yield "Relax uses StructInfo instead of Type", partial(_type_names, _reverse(_TYPE_NAMES))
        yield "Relax uses StructInfo instead of Type", partial(_strings, _reverse(_DERIVATIONS))
        yield "R.Any is called R.Object", partial(_names, {"R.Any": "R.Object"})
        yield "Scalars in Relax need R.Prim and R.prim_value", _scalar_annotations
        yield "R.call_tir takes scalars as tir_vars or R.prim_value", prim_funcs.scalars_to_tir_vars
    if not release.has_type_variables:
        yield "Symbolic extents are strings instead of TypeVars", symbols.quote_type_variables
    yield "A buffer of symbolic shape needs T.match_buffer", partial(symbols.match_buffers, release)
    if not release.has_type_variables:
        yield "Symbolic extents are strings instead of TypeVars", symbols.drop_type_variables


def _reverse(table: Mapping[str, str]) -> dict[str, str]:
    return {new: old for old, new in table.items()}


def _names(table: Mapping[str, str], document: Document) -> Iterator[Change]:
    for node in nodes_in(ast.Attribute, document.tree):
        if dotted(node) in table:
            yield document.replace(node, table[dotted(node)])


def _strings(table: Mapping[str, str], document: Document) -> Iterator[Change]:
    for node in nodes_in(ast.Constant, document.tree):
        if (text := string(node) or "") in table:
            yield document.replace(node, f'"{table[text]}"')


def _type_names(table: Mapping[str, str], document: Document) -> Iterator[Change]:
    for node in ast.walk(document.tree):
        match node:
            case ast.keyword(str(name)) | ast.Attribute(_, name) if name in table:
                yield document.rename(node, table[name])


def _attribute_prefix(old: str, new: str, document: Document) -> Iterator[Change]:
    for table in nodes_in(ast.Dict, document.tree):
        for key in table.keys:
            if key and (text := string(key) or "").startswith(old):
                yield document.replace(key, json.dumps(new + text.removeprefix(old)))


def _plain_attributes(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "T.func_attr", "R.func_attr"):
        table = argument(call, 0)
        for value in table.values if isinstance(table, ast.Dict) else ():
            match value:
                case ast.Call(_, [ast.Constant(int()) as number]) if callee(value) == "T.bool":
                    yield document.replace(value, str(bool(number.value)))


def _drop(
    name: str | None, values: Mapping[str, str | None], document: Document
) -> Iterator[Change]:
    """Drop the keywords that have these values from calls of `name`. None matches anything."""
    for call in calls(document.tree, *filter(None, [name])):
        for option in call.keywords:
            if values.get(option.arg or "", "") in (None, ast.unparse(option.value)):
                yield document.drop(call, option)


def _void_dtypes(document: Document) -> Iterator[Change]:
    for call in calls(document.tree):
        for option in call.keywords if callee(call).startswith("R.") else ():
            if option.arg in ("dtype", "out_dtype") and string(option.value) in ("void", ""):
                yield document.drop(call, option)


def _allocation_devices(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "R.memory.alloc_tensor", "R.vm.alloc_tensor"):
        if len(call.args) == 5 and ast.unparse(call.args[4]) in ("0", "R.prim_value(0)"):
            yield document.drop(call, call.args[4])


def _prim_values(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "R.Prim"):
        if value := keyword(call, "value"):
            name = callee(value.value)
            dtype = name.removeprefix("T.") if SCALAR_TYPE.fullmatch(name) else "int64"
            yield document.replace(call, f'R.Prim("{string(argument(call, 0, "dtype")) or dtype}")')


def _scalar_annotations(document: Document) -> Iterator[Change]:
    for function in functions(document.tree, "R.function"):
        called = {call.func for call in calls(function)}
        for node in nodes_in(ast.Attribute, function):
            if SCALAR_TYPE.fullmatch(dotted(node)) and node not in called:
                yield document.replace(node, f'R.Prim("{node.attr}")')
        for binding in nodes_in(ast.AnnAssign, function):
            is_scalar = SCALAR_TYPE.fullmatch(dotted(binding.annotation))
            if is_scalar and isinstance(value := binding.value, ast.Constant | ast.BinOp):
                yield document.replace(value, f"R.prim_value({document.of(value)})")


def _target_strings(document: Document) -> Iterator[Change]:
    """Convert to a dictionary, or to JSON in a script, where the callee may need a string."""
    for node in nodes_in(ast.Constant, document.tree):
        if _TARGET.fullmatch(text := string(node) or ""):
            target = parsed_target(text)
            is_script = node not in nodes_in(ast.Constant, *calls(document.tree, *_TAKE_TARGETS))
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
            for type_ in elements(types.value if types else None):
                if dotted(type_).startswith("R."):
                    yield document.replace(type_, f"{dotted(type_)}()")


def _pad_value(document: Document, call: ast.Call) -> Iterator[Change]:
    """Pass the pad value by keyword. Its position has changed twice, and it was once a tensor."""
    if len(call.args) == 2 and keyword(call, "pad_width"):
        yield document.replace(call.args[1], f"pad_value={document.of(call.args[1])}")
    elif len(call.args) > 2:
        name = "pad_mode" if string(call.args[-1]) else "pad_value"
        yield document.replace(call.args[-1], f"{name}={document.of(call.args[-1])}")
    elif (given := keyword(call, "pad_value")) and callee(given.value) == "R.const":
        for constant in calls(given.value, "R.const"):
            if number := argument(constant, 0, "value"):
                yield document.replace(constant, document.of(number))
