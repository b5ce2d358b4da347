"""The variables through which a TVM developer points Python at a build from source."""

import os
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

_PACKAGES = ("tvm/__init__.py", "tvm_ffi/__init__.py")
_LIBRARIES = tuple(
    name
    for stem in ("tvm", "tvm_runtime", "tvm_compiler", "tvm_ffi")
    for name in (f"lib{stem}.so", f"lib{stem}.dylib", f"{stem}.dll")
)
#: For each variable, the files that show that one of its folders holds a TVM.
_MARKERS = {
    "PYTHONPATH": _PACKAGES,
    "TVM_LIBRARY_PATH": _LIBRARIES,
    # TVM 0.19 looks in these before it looks in its own package.
    "LD_LIBRARY_PATH": _LIBRARIES,
    "DYLD_LIBRARY_PATH": _LIBRARIES,
    "PATH": _LIBRARIES,
}
#: If one of these leads to a TVM, that TVM is the default, and is named after the variable.
CHOOSING_VARIABLES = ("PYTHONPATH", "TVM_LIBRARY_PATH")


def _folders(variable: str) -> list[Path]:
    """Return absolute paths, since scripts are run from other folders."""
    value = os.environ.get(variable)
    return [Path(entry).absolute() for entry in value.split(os.pathsep)] if value else []


def _built_in() -> metadata.Distribution:
    """Find the TVM that the kit depends on, even if PYTHONPATH puts another before it."""
    path = sorted(sys.path, key=lambda entry: Path(entry).absolute() in _folders("PYTHONPATH"))
    return next(iter(metadata.distributions(name="apache-tvm", path=path)))


BUILT_IN = _built_in()


def folders_with_tvm(variable: str, python: str = sys.executable) -> list[Path]:
    """Return the variable's folders that would hide the TVM installed for that Python."""
    own = Path(str(BUILT_IN.locate_file(""))).resolve() if python == sys.executable else None
    return [
        folder
        for folder in _folders(variable)
        if any(os.access(folder / marker, os.F_OK) for marker in _MARKERS[variable])
        and folder.resolve() != own
    ]


def variables_for(python: str, only_installed_tvm: bool) -> Mapping[str, str]:
    """Return a worker's variables. With `only_installed_tvm`, drop folders with another TVM."""
    variables = dict(os.environ)
    for name in _MARKERS:
        hiding = folders_with_tvm(name, python) if only_installed_tvm else []
        if hiding or name in CHOOSING_VARIABLES:
            variables.pop(name, None)
            if kept := [str(folder) for folder in _folders(name) if folder not in hiding]:
                variables[name] = os.pathsep.join(kept)
    return variables
