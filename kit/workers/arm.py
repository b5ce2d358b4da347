"""The tools that run aarch64 code: the emulator, the cross compiler and TVM's runtime for Arm."""

import hashlib
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from kit.errors import InputError
from kit.workers.cache import Installer, cache_folder

#: The name under which `add_environment` installs the runtime.
ARM_RUNTIME = "aarch64"

_COMPILER = "aarch64-linux-gnu-g++"
_DEBIAN_PACKAGES = {"qemu-aarch64": "qemu-user", _COMPILER: "g++-aarch64-linux-gnu"}
_GUEST_SOURCE = Path(__file__).with_name("arm_guest.cc")
_WHEELS = [f"{name}=={metadata.version(name)}" for name in ("apache-tvm", "apache-tvm-ffi")]
_LIBRARIES = (
    "tvm/lib/libtvm_runtime.so",
    "tvm/lib/libtvm_runtime_extra.so",  # This holds the sorting operators.
    "tvm_ffi/lib/libtvm_ffi.so",
)


def runtime_folder() -> Path:
    """Return a folder named for TVM's version and the guest's source, so it is never stale."""
    digest = hashlib.sha256(" ".join(_WHEELS).encode() + _GUEST_SOURCE.read_bytes()).hexdigest()
    return cache_folder() / f"aarch64-{digest[:10]}"


def missing_tools() -> str | None:
    """Return the tools that the user must install, with a command to do so, or None."""
    tools = [tool for tool in _DEBIAN_PACKAGES if not shutil.which(tool)]
    if not tools:
        return None
    packages = " ".join(_DEBIAN_PACKAGES[tool] for tool in tools)
    return f"{' and '.join(tools)} (on Debian or Ubuntu, `sudo apt install {packages}`)"


def add_runtime(installer: Installer) -> None:
    """Fetch the Arm build of the kit's own TVM, keep its runtime, and link the guest against it."""
    if tools := missing_tools():
        raise InputError(f"Running aarch64 code needs {tools}.")

    def fill(folder: Path) -> None:
        wheels = folder / "wheels"
        installer.progress("Fetching TVM's runtime for Arm")
        platform = ("--python-platform", "aarch64-manylinux_2_28", "--python", sys.executable)
        options = ("--no-deps", "--only-binary=:all:", "--target", wheels, *platform)
        installer.uv("pip", "install", *options, *_WHEELS, cwd=folder)
        libraries = [f"-l:{Path(shutil.copy(wheels / path, folder)).name}" for path in _LIBRARIES]
        installer.progress("Building the program that runs under QEMU")
        # The libraries register their functions on loading, so the linker thinks them unused.
        linking = ("-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", *libraries)
        compiling = ("-std=c++17", "-O1", "-Iwheels/tvm_ffi/include", _GUEST_SOURCE)
        _run(_COMPILER, *compiling, *linking, "-o", "guest", cwd=folder)
        shutil.rmtree(wheels)
        shutil.copy(_GUEST_SOURCE, folder)
        loader = _run(_COMPILER, "-print-file-name=ld-linux-aarch64.so.1", cwd=folder)
        (folder / "sysroot").symlink_to(Path(loader).parent.resolve().parent)
        installer.progress("Checking that the Arm runtime starts")
        _run("qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "sysroot", "guest", cwd=folder)

    installer.install(runtime_folder(), fill)


def _run(*command: str | Path, cwd: Path) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise InputError(f"Nothing was installed. {command[0]} said:\n{done.stderr.strip()}")
    return done.stdout.strip()
