"""What a back end lacks by design. An internal error of TVM's does not belong here."""

from kit.backends.build import Build
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import UNIT, TensorType, is_dynamic, walk_type
from kit.ops import lookup
from kit.semantics.dynamic import needs_the_extent
from kit.semantics.typed import TypedProgram
from kit.upstream.releases import Release

#: By the kind of TVM's target, the dtypes for which its code generator has no type.
MISSING_DTYPES: dict[object, tuple[str, ...]] = {
    "c": ("float16",),
    "metal": ("float64",),
    "webgpu": ("int8", "int16", "int64", "uint8", "uint16", "uint64", "float64"),
}
#: Their Relax spellings hold an int64 tensor, whatever the program's dtypes.
_THROUGH_INT64 = ("argmax", "argmin", "gather_nd", "scatter_nd", "one_hot")


class Unsupported(Exception):
    """The target lacks something that the program needs. The message names it."""


def check_operators(program: TypedProgram) -> None:
    for call in _operator_calls(program):
        arg_types = [program.types[arg] for arg in call.args]
        if gap := lookup(call.op).unsupported("relax", arg_types, call.attrs):
            raise Unsupported(gap)
        if needs_the_extent(lookup(call.op), arg_types, call.attrs):
            raise Unsupported(f"The kit cannot lower this {call.op} where an extent is ?")
    for name, function in program.module.functions.items() if program.is_dynamic else ():
        params = [program.types[param] for param in function.params]
        if any(is_dynamic(program.types.get(node, UNIT)) for node in walk(function)) and not any(
            isinstance(param, TensorType) and is_dynamic(param) for param in params
        ):
            raise Unsupported(f"@{name} uses the extent ?, but takes no tensor that has it")


def check_dtypes(program: TypedProgram, build: Build) -> None:
    """Only operators matter: the VM can hold and pass on a tensor of any dtype."""
    kind = build.target["kind"]
    missing = MISSING_DTYPES.get(kind, ())
    for call in _operator_calls(program) if missing else ():
        for node in (*call.args, call):
            for part in walk_type(program.types[node]):
                if isinstance(part, TensorType) and part.dtype in missing:
                    raise Unsupported(f"Target {kind} has no {part.dtype}, which {call.op} uses")
        if "int64" in missing and call.op in _THROUGH_INT64:
            raise Unsupported(f"Target {kind} has no int64, which {call.op} uses in Relax")


def check_version(program: TypedProgram, release: Release) -> None:
    """What Relax did not have yet. A missing function or keyword is found by asking the TVM."""
    nodes = program.module.walk()
    if not release.has_mutable_lists and any(isinstance(node, n.RefCreate) for node in nodes):
        raise Unsupported("This TVM's Relax has no mutable list, of which refs are made")
    for call in _operator_calls(program):
        if call.op in release.unlowered_operators:
            raise Unsupported(f"This TVM's Relax has no lowering of {call.op}")
        mode = {"nn.pad": call.attrs.get("pad_mode"), "nn.mirror_pad": call.attrs.get("mode")}
        if release.pads_only_with_constants and mode.get(call.op) in ("edge", "reflect", "REFLECT"):
            raise Unsupported(f"This TVM's Relax pads only with a constant, unlike this {call.op}")


def _operator_calls(program: TypedProgram) -> list[n.OpCall]:
    return [node for node in program.module.walk() if isinstance(node, n.OpCall)]
