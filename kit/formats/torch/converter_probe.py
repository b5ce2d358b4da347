"""A probe that says which method of TVM's PyTorch importer converts each operator."""

from __future__ import annotations

import torch


def converters() -> dict[str, str]:
    from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter

    found = {}
    for name, function in ExportedProgramImporter().convert_map.items():
        method = getattr(function, "__qualname__", "").partition(".")[2].partition(".")[0]
        if method.startswith("_") and hasattr(torch.ops.aten, name.partition(".")[0]):
            found[f"aten.{name}".replace(".default", "")] = method
    return found
