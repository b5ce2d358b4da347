"""A copy of the kit's TVM that a test may change, as a developer changes a build from source."""

import os
import shutil
from pathlib import Path

from kit.workers.search_paths import BUILT_IN

NEGATE = "def @main(%x: Tensor[(2), float32]) { negative(%x) }"
_RIGHT, _WRONG = "topi.negative", "topi.identity"


def copy_of_tvm(folder):
    """Return the folder for PYTHONPATH. Its libraries are links, and its sources are copies."""

    def copy(source, destination):
        (os.symlink if source.endswith(".so") else shutil.copy2)(source, destination)

    unneeded = shutil.ignore_patterns("include", "3rdparty")
    shutil.copytree(
        BUILT_IN.locate_file("tvm"), folder / "tvm", copy_function=copy, ignore=unneeded
    )
    return folder


def set_bug(folder, is_present):
    """With the bug, `negative` returns its operand unchanged. The file keeps its size."""
    file = Path(folder, "tvm/relax/transform/legalize_ops/unary.py")
    before, after = (_RIGHT, _WRONG) if is_present else (_WRONG, _RIGHT)
    file.write_text(file.read_text().replace(before, after))
    shutil.rmtree(file.with_name("__pycache__"), ignore_errors=True)
