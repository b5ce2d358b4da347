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
_SIGNS = {
    "PYTHONPATH": _PACKAGES,
    "TVM_LIBRARY_PATH": _LIBRARIES,
    # TVM 0.19 looks in these before it looks in its own package.
    "LD_LIBRARY_PATH": _LIBRARIES,
    "DYLD_LIBRARY_PATH": _LIBRARIES,
    "PATH": _LIBRARIES,
}
#: A TVM that one of these leads to is the user's default, and goes by the variable's name.
CHOOSING_VARIABLES = ("PYTHONPATH", "TVM_LIBRARY_PATH")


def _folders(variable: str) -> list[Path]:
    """They are made absolute, since scripts are run from other folders."""
    value = os.environ.get(variable)
    return [Path(each).absolute() for each in value.split(os.pathsep)] if value else []


def _built_in() -> metadata.Distribution:
    """The kit's dependency, although PYTHONPATH may put another before it."""
    path = sorted(sys.path, key=lambda each: Path(each).absolute() in _folders("PYTHONPATH"))
    return next(iter(metadata.distributions(name="apache-tvm", path=path)))


BUILT_IN = _built_in()


def folders_with_tvm(variable: str, python: str = sys.executable) -> list[Path]:
    """Those that would hide the TVM that is installed for that Python."""
    own = Path(str(BUILT_IN.locate_file(""))).resolve() if python == sys.executable else None
    return [
        folder
        for folder in _folders(variable)
        if any(os.access(folder / sign, os.F_OK) for sign in _SIGNS[variable])
        and folder.resolve() != own
    ]


def variables_for(python: str, only_installed_tvm: bool) -> Mapping[str, str]:
    """This process's variables, less the folders that hold another TVM if those are unwanted."""
    variables = dict(os.environ)
    for name in _SIGNS:
        hiding = folders_with_tvm(name, python) if only_installed_tvm else []
        if hiding or name in CHOOSING_VARIABLES:
            variables.pop(name, None)
            if kept := [str(folder) for folder in _folders(name) if folder not in hiding]:
                variables[name] = os.pathsep.join(kept)
    return variables
