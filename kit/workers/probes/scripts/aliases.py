"""Aliases for other releases' Python names, so that a script for one release runs on another."""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from typing import Any

#: Each group names one object. The names that this TVM lacks are added.
SYNONYMS = (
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
#: Older releases have both names with different meanings, so only newer ones get these aliases.
TYPES = {
    "TensorStructInfo": "TensorType",
    "ShapeStructInfo": "ShapeType",
    "TupleStructInfo": "TupleType",
    "FuncStructInfo": "FuncType",
    "ObjectStructInfo": "AnyType",
}


def lookup(path: str) -> Any:
    """Return the object at a dotted path, or None if it does not exist."""
    owner, _, name = path.rpartition(".")
    with contextlib.suppress(ImportError, AttributeError):
        if not owner:
            return importlib.import_module(name)
        # Import by the owner's real name, since an alias would load the module a second time.
        if (package := lookup(owner)) is None:
            return None
        return getattr(package, name, None) or importlib.import_module(f"{package.__name__}.{name}")
    return None


def define(path: str, value: Any) -> None:
    owner, _, name = path.rpartition(".")
    if lookup(owner) is None:
        define(owner, types.ModuleType(owner))
    setattr(lookup(owner), name, value)
    if isinstance(value, types.ModuleType):
        for real, module in [*sys.modules.items(), (value.__name__, value)]:
            if f"{real}.".startswith(f"{value.__name__}."):
                sys.modules[path + real[len(value.__name__) :]] = module


def add_aliases() -> None:
    for group in SYNONYMS:
        present = [value for value in map(lookup, group) if value is not None]
        for path in group if present else ():
            if lookup(path) is None and path.startswith("tvm."):
                define(path, present[0])
    relax = importlib.import_module("tvm.relax")
    for old, new in TYPES.items():
        if not hasattr(relax, old):
            setattr(relax, old, getattr(relax, new))
