"""A Python with a TVM in it."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kit.backends.build import Build
from kit.backends.script import module_script

_WARM_UP_MODULE = """\
@I.ir_module
class Module:
    @R.function(pure=False)
    def main(x: R.Tensor((2,), "float32")):
        return R.sum(R.add(x, x))
"""


@dataclass(frozen=True)
class Environment:
    python: str = sys.executable

    @property
    def worker_command(self) -> list[str]:
        worker = str(Path(__file__).with_name("worker.py"))
        warm_up = module_script(_WARM_UP_MODULE, Build({"kind": "llvm"}), [[np.ones(2, "float32")]])
        return [self.python, worker, warm_up]

    @property
    def variables(self) -> dict[str, str]:
        return os.environ | {
            # Idle threads would spin while we time, and a process that has them should not fork.
            "OPENBLAS_NUM_THREADS": "1",
            # The worker's neighbours in the kit must not shadow the modules that TVM imports.
            "PYTHONSAFEPATH": "1",
        }
