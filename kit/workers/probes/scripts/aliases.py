"""The Python names of other releases, so that a script written for one runs on the TVM at hand."""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from typing import Any

#: Each group is the same thing. Whichever names this TVM lacks are added.
SAME = (
    ("tvm.tirx", "tvm.tir"),
    ("tvm.script.tirx", "tvm.script.tir"),
    ("tvm.s_tir.Schedule", "tvm.tir.Schedule"),
    ("tvm.s_tir.Schedule.get_sblock", "tvm.s_tir.Schedule.get_block"),
    ("tvm.s_tir.dlight", "tvm.dlight"),
    ("tvm.sym", "tvm.arith"),
    ("tvm.s_tir.meta_schedule", "tvm.meta_schedule"),
    ("tvm.runtime.tensor", "tvm.nd.array"),
    ("tvm.runtime.empty", "tvm.nd.empty"),
    ("tvm.runtime.Tensor", "tvm.nd.NDArray", "tvm.runtime.NDArray"),
    ("tvm.runtime.Tensor.numpy", "tvm.runtime.Tensor.asnumpy"),
    ("tvm.register_global_func", "tvm.register_func"),
    ("tvm.relax.build", "tvm.compile"),
    ("builtins.RuntimeError", "tvm.TVMError", "tvm.error.TVMError"),
    ("tvm_ffi.structural_equal", "tvm.ir.structural_equal"),
    ("tvm.relax.prim_value", "tvm.relax.PrimValue"),
    ("tvm.relay.parse", "tvm.parser.parse"),
    ("tvm.relay.fromtext", "tvm.parser.fromtext"),
)
#: Older releases have both names, with other meanings, so these are added only to newer ones.
TYPES = {
    "TensorStructInfo": "TensorType",
    "ShapeStructInfo": "ShapeType",
    "TupleStructInfo": "TupleType",
    "FuncStructInfo": "FuncType",
    "ObjectStructInfo": "AnyType",
}


def named(path: str) -> Any:
    """None if this TVM has no such thing."""
    owner, _, name = path.rpartition(".")
    with contextlib.suppress(ImportError, AttributeError):
        if not owner:
            return importlib.import_module(name)
        # By the owner's real name: under an alias, a module would be loaded a second time.
        if (home := named(owner)) is None:
            return None
        return getattr(home, name, None) or importlib.import_module(f"{home.__name__}.{name}")
    return None


def define(path: str, value: Any) -> None:
    owner, _, name = path.rpartition(".")
    if named(owner) is None:
        define(owner, types.ModuleType(owner))
    setattr(named(owner), name, value)
    if isinstance(value, types.ModuleType):
        for real, module in [*sys.modules.items(), (value.__name__, value)]:
            if f"{real}.".startswith(f"{value.__name__}."):
                sys.modules[path + real[len(value.__name__) :]] = module


def add_aliases() -> None:
    for group in SAME:
        present = [each for each in map(named, group) if each is not None]
        for path in group if present else ():
            if named(path) is None and path.startswith("tvm."):
                define(path, present[0])
    relax = importlib.import_module("tvm.relax")
    for old, new in TYPES.items():
        if not hasattr(relax, old):
            setattr(relax, old, getattr(relax, new))
