"""The available TVMs: the kit's own, the releases that it can install, and the user's builds."""

import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from kit.errors import InputError, os_errors
from kit.upstream.releases import FIRST_UNSUPPORTED_NUMPY, NEWEST, RELEASES, Release, number_of
from kit.workers.arm import ARM_RUNTIME, add_runtime
from kit.workers.cache import Installer, cache_folder
from kit.workers.environment import Environment
from kit.workers.probes import probe_path
from kit.workers.search_paths import CHOOSING_VARIABLES, folders_with_tvm

_PROBE_SECONDS = 300
#: These only shorten TVM's start, so they are not in the pins. `pyproject.toml` gives the reasons.
_QUICK_START = ("--compile-bytecode", "ml-dtypes<0.7")
_VENV_PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
_PACKAGES = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"

TvmName = str | float | PathLike[str]
_INSTALLABLE = {release.name: release for release in RELEASES if release is not NEWEST}


def default_environment() -> Environment:
    """Return the TVM that the user's environment variables lead to, or else the kit's own.

    If they lead to a TVM that does not start, it is not `installed`, and its note says why.
    """
    chosen = {name: found for name in CHOOSING_VARIABLES if (found := folders_with_tvm(name))}
    if not chosen:
        return Environment()
    name = next(iter(chosen))
    place = f"Your own build, in {chosen[name][0]}"
    try:
        return replace(_probe_once(name, repr(chosen)), note=place)
    except InputError as error:
        note = f"{place}, does not start. {error}"
        return Environment(name=name, version="unknown", installed=False, note=note)


def list_environments() -> list[Environment]:
    """List the default TVM, then the releases, then the builds that the user has added."""
    own = [_load(file) for file in sorted(cache_folder().glob("own/*.json"))]
    return list(dict.fromkeys([default_environment(), *_releases(), *own]))


def is_listed(name: str) -> bool:
    """Return whether the name stands for a release, or for a build that the user has chosen."""
    return name in CHOOSING_VARIABLES or any(tvm.name == name for tvm in list_environments())


def find_environment(tvm: TvmName | Environment) -> Environment:
    """Find a TVM by version or by its Python. A release not yet added is not `installed`."""
    if isinstance(tvm, Environment):
        return tvm
    name = str(tvm)
    known = _releases()
    for release in known:
        if name in (release.name, release.version, f"{release.name}.0"):
            return release
    if name in CHOOSING_VARIABLES:
        if (default := default_environment()).name != name:
            raise InputError(f"The environment variable {name} does not point to a TVM.")
        if not default.installed:
            raise InputError(default.note)
        return default
    # Do not resolve the path: a venv's Python is a link, and only the link sees its packages.
    python = shutil.which(Path(name).expanduser())
    if python is None:
        choices = f"Give {', '.join(release.name for release in known)} or the path of a Python."
        if re.fullmatch(r"[\d.]+|", name):
            raise InputError(f"There is no TVM {name!r} that the kit can install. {choices}")
        raise InputError(f"{name} is not an executable. {choices}")
    python = str(Path(python).absolute())
    return _probe(python, python)


def add_environment(
    tvm: TvmName,
    progress: Callable[[str], object] = lambda line: None,
    stop: threading.Event | None = None,
) -> Environment:
    """Install a release, or check and remember a user's own Python. Repeating this is harmless.

    `progress` is called for each step. Setting `stop` ends the install with an `InputError`.
    """
    installer = Installer(progress, stop)
    if tvm == ARM_RUNTIME:  # The Arm runtime belongs to the kit's own TVM.
        add_runtime(installer)
        return Environment()
    environment = find_environment(tvm)
    if release := _INSTALLABLE.get(environment.name):
        if not environment.installed:
            _install(release, installer)
        _add_onnx(release, installer)
        return _environment_of(release)
    if environment.name == environment.python:
        _save(environment)
    return environment


def relay_environment() -> Environment:
    """Return the default TVM for Relay: the first installed one that has it, or else 0.19."""
    with_relay = [tvm for tvm in list_environments() if tvm.has_relay]
    return next((tvm for tvm in with_relay if tvm.installed), with_relay[0])


def _releases() -> list[Environment]:
    return [Environment(), *map(_environment_of, _INSTALLABLE.values())]


def _folder_of(release: Release) -> Path:
    """Return a folder named for the pinned requirements, so no stale install is reused."""
    needs = release.pins.read_bytes() + (_other_python(release) or "").encode()
    return cache_folder() / f"tvm-{release.name}-{_digest(needs)}"


def _other_python(release: Release) -> str | None:
    """Return the versions that uv should find or download, if the kit's own Python is too new."""
    unfit = release.first_unfit_python
    return ">=3.11,<{}.{}".format(*unfit) if unfit and sys.version_info >= unfit else None


def _environment_of(release: Release) -> Environment:
    python = _folder_of(release) / _VENV_PYTHON
    facts = (release.name, release.version, release.name, release.has_relay)
    return Environment(str(python), *facts, installed=python.exists(), note=release.note)


def _install(release: Release, installer: Installer) -> None:
    def fill(folder: Path) -> None:
        python = folder / _VENV_PYTHON
        installer.progress(f"Installing TVM {release.name}. {release.note}")
        base = _other_python(release) or sys.executable
        installer.uv("venv", "-q", "--relocatable", "-p", base, folder, cwd=folder)
        wheels = ("--only-binary=:all:", "--verify-hashes", "--requirement", release.pins)
        installer.uv("pip", "install", "-p", python, *wheels, *_QUICK_START, cwd=folder)
        installer.progress("Checking that TVM starts")
        _probe(str(python), release.name, release.name)

    link = _folder_of(release) / _VENV_PYTHON
    if link.is_symlink() and not link.exists():  # The venv's base Python has been removed.
        shutil.rmtree(_folder_of(release), ignore_errors=True)
    installer.install(_folder_of(release), fill)


def _add_onnx(release: Release, installer: Installer) -> None:
    """Install `onnx` for the release if the kit was installed with its `onnx` extra."""
    folder = _folder_of(release)
    if find_spec("onnxruntime") and not any(folder.glob(f"{_PACKAGES}/onnx")):
        installer.progress(f"Installing onnx for TVM {release.name}")
        wheels = ("--only-binary=:all:", release.onnx_requirement)
        outcome = f"TVM {release.name} is installed, but cannot import ONNX models"
        installer.uv(
            "pip", "install", "-p", folder / _VENV_PYTHON, *wheels, cwd=folder, outcome=outcome
        )


@functools.cache
def _probe_once(name: str, folders: str) -> Environment:
    """Probe the default TVM. `folders` is only a cache key, so that changes are noticed."""
    return _probe(sys.executable, name)


def _probe(python: str, name: str, release: str = "") -> Environment:
    markers = {name for known in RELEASES for name in (*known.defines, *known.does_not_define)}
    command = [python, str(probe_path("kit.workers.probes.version")), *markers]
    try:
        done = subprocess.run(
            command,
            env=Environment(python, name, release=release).variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{python} cannot be run: {error}") from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise InputError(f"{python} must be a Python with NumPy and a TVM that has Relax: {reason}")
    answer = re.search(r'^\{"version".*', done.stdout, re.MULTILINE)
    if answer is None:
        raise InputError(f"{python} is not a Python interpreter.")
    found = json.loads(answer[0])
    if not found.pop("has_llvm"):
        raise InputError(f"The TVM of {python} has no LLVM: build it with USE_LLVM.")
    if number_of(numpy := found.pop("numpy")) >= number_of(FIRST_UNSUPPORTED_NUMPY):
        problem = f"{python} has NumPy {numpy}, whose scalars TVM mistakes for tensors"
        raise InputError(f"{problem}: install 'numpy<{FIRST_UNSUPPORTED_NUMPY}' there.")
    if (hidden := found.pop("hidden")) and python != sys.executable:
        warnings.warn(f"{python} takes its TVM from PYTHONPATH, not from {hidden}.", stacklevel=1)
    # A build from source may be anywhere between two releases, so its number is not trusted.
    defined = set(found.pop("defined"))
    fitting = next(
        known
        for known in reversed(RELEASES)
        if defined.issuperset(known.defines) and defined.isdisjoint(known.does_not_define)
    )
    return Environment(python, name, release=fitting.name, note="Your own build", **found)


def _save(environment: Environment) -> None:
    file = cache_folder() / "own" / f"{_digest(os.fsencode(environment.python))}.json"
    temporary = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    with os_errors(f"Cannot write {file}"):
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(json.dumps(asdict(environment)), encoding="utf-8")
        temporary.replace(file)


def _load(file: Path) -> Environment:
    environment = Environment(**json.loads(file.read_text(encoding="utf-8")))
    if Path(environment.python).exists():
        return environment
    return replace(environment, installed=False, note="Your own build, which no longer exists")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
