"""The TVMs at hand: the kit's own, the releases that it can install, and the user's own builds."""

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
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from kit.errors import InputError
from kit.upstream.releases import NEWEST, RELEASES, Release
from kit.workers.arm import ARM_RUNTIME, add_runtime
from kit.workers.cache import Installer, cache_folder
from kit.workers.environment import Environment
from kit.workers.probes import probe_path
from kit.workers.search_paths import CHOOSING_VARIABLES, folders_with_tvm

_PROBE_SECONDS = 300
_VENV_PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
_PACKAGES = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"

TvmName = str | float | PathLike[str]


@dataclass(frozen=True)
class _Installable:
    release: Release

    @property
    def folder(self) -> Path:
        """Other pins make another folder, so that an old install never passes for the new."""
        return cache_folder() / f"tvm-{self.release.name}-{_digest(self.release.pins.read_bytes())}"

    @property
    def environment(self) -> Environment:
        python, release = self.folder / _VENV_PYTHON, self.release
        facts = (release.name, release.version, release.name, release.has_relay)
        return Environment(str(python), *facts, installed=python.exists(), note=release.note)

    def install(self, installer: Installer) -> None:
        def fill(folder: Path) -> None:
            python = folder / _VENV_PYTHON
            installer.progress(f"Installing TVM {self.release.name}. {self.release.note}")
            installer.uv("venv", "-q", "--relocatable", "-p", sys.executable, folder, cwd=folder)
            wheels = ("--only-binary=:all:", "--verify-hashes", "--requirement", self.release.pins)
            installer.uv("pip", "install", "-p", python, *wheels, cwd=folder)
            installer.progress("Checking that TVM starts")
            _probe(str(python), self.release.name, self.release.name)

        link = self.folder / _VENV_PYTHON
        if link.is_symlink() and not link.exists():  # The Python that it was made from has gone.
            shutil.rmtree(self.folder, ignore_errors=True)
        installer.install(self.folder, fill)

    def add_onnx(self, installer: Installer) -> None:
        """If the kit has its `onnx` extra, so does each TVM that it adds."""
        if find_spec("onnxruntime") and not any(self.folder.glob(f"{_PACKAGES}/onnx")):
            installer.progress(f"Installing onnx for TVM {self.release.name}")
            wheels = ("--only-binary=:all:", self.release.onnx_requirement)
            installer.uv("pip", "install", "-p", self.environment.python, *wheels, cwd=self.folder)


_INSTALLABLE = tuple(_Installable(release) for release in RELEASES if release is not NEWEST)


def default_environment() -> Environment:
    """The TVM that the user's variables lead to, or else the kit's own.

    If they lead to one that does not start, it is not `installed`, and its note says why.
    """
    chosen = {name: found for name in CHOOSING_VARIABLES if (found := folders_with_tvm(name))}
    if not chosen:
        return Environment()
    name = next(iter(chosen))
    place = f"Your own, in {chosen[name][0]}"
    try:
        return replace(_probe_once(name, repr(chosen)), note=place)
    except InputError as error:
        note = f"{place}, does not start. {error}"
        return Environment(name=name, version="unknown", installed=False, note=note)


def list_environments() -> list[Environment]:
    """The default comes first, then the releases, and then the builds that the user has added."""
    own = [_recalled(file) for file in sorted(cache_folder().glob("own/*.json"))]
    return list(dict.fromkeys([default_environment(), *_releases(), *own]))


def find_environment(tvm: TvmName | Environment) -> Environment:
    """By its version or its Python. A release that has not been added is not `installed`."""
    if isinstance(tvm, Environment):
        return tvm
    name = str(tvm)
    known = _releases()
    for each in known:
        if name in (each.name, each.version, f"{each.name}.0"):
            return each
    if name in CHOOSING_VARIABLES:
        if (default := default_environment()).name != name:
            raise InputError(f"{name} does not lead to a TVM.")
        if not default.installed:
            raise InputError(default.note)
        return default
    # Made absolute but not resolved: a venv's Python is a link, and only the link has its packages.
    python = shutil.which(Path(name).expanduser())
    if python is None:
        choices = f"Give {', '.join(each.name for each in known)} or the path of a Python."
        if re.fullmatch(r"[\d.]+|", name):
            raise InputError(f"There is no TVM {name!r} to be had. {choices}")
        raise InputError(f"{name} is not a program that can be run. {choices}")
    python = str(Path(python).absolute())
    return _probe(python, python)


def add_environment(
    tvm: TvmName,
    progress: Callable[[str], object] = lambda line: None,
    stop: threading.Event | None = None,
) -> Environment:
    """Install a release, or check and remember a user's own Python. Twice is as once.

    `progress` is told each step. Setting `stop` ends the install with an `InputError`.
    """
    if tvm == ARM_RUNTIME:  # It serves the kit's own TVM.
        add_runtime(Installer(progress, stop))
        return Environment()
    environment = find_environment(tvm)
    for package in _INSTALLABLE:
        if package.release.name == environment.name:
            if not environment.installed:
                package.install(Installer(progress, stop))
            package.add_onnx(Installer(progress, stop))
            return package.environment
    if environment.name == environment.python:
        _remember(environment)
    return environment


def relay_environment() -> Environment:
    """Where real Relay runs unless a TVM is chosen: the first that is installed, or else 0.19."""
    able = [each for each in list_environments() if each.has_relay]
    return next((each for each in able if each.installed), able[0])


def _releases() -> list[Environment]:
    return [Environment(), *(release.environment for release in _INSTALLABLE)]


@functools.cache
def _probe_once(name: str, folders: str) -> Environment:
    """`folders` only keys the cache, so that a change to the variables is noticed."""
    return _probe(sys.executable, name)


def _probe(python: str, name: str, release: str = "") -> Environment:
    signs = {name for known in RELEASES for name in (*known.defines, *known.does_not_define)}
    command = [python, str(probe_path("kit.workers.probes.version")), *signs]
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
        raise InputError(f"{python} must be a Python with NumPy and TVM, with Relax: {reason}")
    answer = re.search(r'^\{"version".*', done.stdout, re.MULTILINE)
    if answer is None:
        raise InputError(f"{python} is not a Python.")
    found = json.loads(answer[0])
    if not found.pop("has_llvm"):
        raise InputError(f"The TVM of {python} has no LLVM: build it with USE_LLVM.")
    numpy = found.pop("numpy")
    if tuple(map(int, numpy.split(".")[:2])) >= (2, 6):
        problem = "whose scalars TVM takes for tensors: install 'numpy<2.6' there"
        raise InputError(f"{python} has NumPy {numpy}, {problem}.")
    if (hidden := found.pop("hidden")) and python != sys.executable:
        warnings.warn(f"{python} takes its TVM from PYTHONPATH, not from {hidden}.", stacklevel=1)
    # A build from source may be anywhere between two releases, so its number is not trusted.
    defined = set(found.pop("defined"))
    fitting = next(
        known
        for known in reversed(RELEASES)
        if defined.issuperset(known.defines) and defined.isdisjoint(known.does_not_define)
    )
    return Environment(python, name, release=fitting.name, note="Your own", **found)


def _remember(environment: Environment) -> None:
    file = cache_folder() / "own" / f"{_digest(os.fsencode(environment.python))}.json"
    draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(asdict(environment)), encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None


def _recalled(file: Path) -> Environment:
    environment = Environment(**json.loads(file.read_text(encoding="utf-8")))
    if Path(environment.python).exists():
        return environment
    return replace(environment, installed=False, note="Your own, which is no longer there")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
