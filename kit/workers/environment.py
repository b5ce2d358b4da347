"""A Python interpreter that has TVM installed."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.script import module_script
from kit.upstream.releases import NEWEST, release_of
from kit.workers.search_paths import BUILT_IN, variables_for

_BUILT_IN_VERSION = BUILT_IN.version
_BUILT_IN_RELEASE = release_of(_BUILT_IN_VERSION)

_WARM_UP_MODULE = """\
@I.ir_module
class Module:
    @R.function(pure=False)
    def main(x: R.Tensor((2,), "float32")):
        return R.sum(R.add(x, x))
"""
_RELAY_WARM_UP_MODULE = """\
#[version = "0.0.5"]
def @main(%x: Tensor[(2), float32]) { sum(add(%x, %x)) }
"""


@dataclass(frozen=True)
class Environment:
    """A Python with TVM. The fields' defaults describe the release that comes with the kit."""

    python: str = sys.executable
    #: What `--tvm` calls it: a release such as "0.25", the path of a Python, or "PYTHONPATH".
    name: str = _BUILT_IN_RELEASE
    #: `tvm.__version__`.
    version: str = _BUILT_IN_VERSION
    #: The release whose syntax it accepts. For a user's own build, a probe finds this out.
    release: str = _BUILT_IN_RELEASE
    has_relay: bool = False
    installed: bool = True
    note: str = field(default=NEWEST.note, compare=False)

    @property
    def is_own_build(self) -> bool:
        """Whether this is the user's own build of TVM, whose files may change at any time."""
        return self.name != self.release

    @property
    def worker_command(self) -> list[str]:
        worker = str(Path(__file__).with_name("worker.py"))
        inputs, dialect = [np.ones(2, "float32")], Dialect.of(self.release)
        warm_ups = [module_script(_WARM_UP_MODULE, Build({"kind": "llvm"}), [inputs], dialect)]
        if self.has_relay:
            build = Build({"kind": "llvm"}, executor="vm")
            warm_ups.append(module_script(_RELAY_WARM_UP_MODULE, build, [inputs], dialect))
        return [self.python, worker, *warm_ups]

    @property
    def variables(self) -> dict[str, str]:
        return {
            **variables_for(self.python, only_installed_tvm=not self.is_own_build),
            # Idle threads would spin during timings, and a process with threads should not fork.
            "OPENBLAS_NUM_THREADS": "1",
            # The files next to worker.py must not shadow the modules that TVM imports.
            "PYTHONSAFEPATH": "1",
            # Without this, Relay downloads tuning logs when it compiles.
            "TOPHUB_LOCATION": "NONE",
        }


def label_of(name: str, version: str) -> str:
    """Return the version, followed by the environment's name if it is a user's own build."""
    return version if release_of(version) == name else f"{version} ({name})"
