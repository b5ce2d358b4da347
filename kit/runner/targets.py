"""The named ways to run a program."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field

from kit.backends.build import Build
from kit.errors import InputError
from kit.runner.environment import Environment


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    #: None for the reference interpreter, which builds nothing.
    build: Build | None
    environment: Environment = field(default_factory=Environment)

    @property
    def unavailable(self) -> str | None:
        """Why this machine cannot run the target, if it cannot."""
        if self.build and self.build.needs_c_compiler and not _has_c_compiler():
            return "it needs a C++ compiler: install g++ or clang++, or name one in CXX"
        return None


# TVM's "zero" pipeline, after the pass that makes the dataflow blocks within which it fuses.
_FUSION = (
    "ConvertToDataflow",
    "LegalizeOps",
    "AnnotateTIROpPattern",
    "FoldConstant",
    "FuseOps",
    "FuseTIR",
)

_TARGETS = (
    Target("reference", "The kit's NumPy interpreter, which judges the others", None),
    Target("llvm", "TVM's defaults, untouched", Build({"kind": "llvm"})),
    Target(
        "llvm-fused",
        "LLVM, with constants folded and operators fused",
        Build({"kind": "llvm"}, passes=_FUSION),
    ),
    Target(
        "llvm-native",
        "LLVM, with all the instructions of this machine's CPU",
        Build({"kind": "llvm", "mcpu": "native"}),
    ),
    Target(
        "llvm-quick",
        "The cheapest to compile: LLVM's opt level 0, and kernels that do not check arguments",
        Build({"kind": "llvm", "opt-level": 0}, config={"tirx.disable_assert": True}),
    ),
    Target("c", "C source, built by the system's compiler", Build({"kind": "c"})),
)


def list_targets() -> tuple[Target, ...]:
    return _TARGETS


def find_targets(names: Sequence[str]) -> tuple[Target, ...]:
    """The targets so named, each once, all of which can run here."""
    known = {target.name: target for target in _TARGETS}
    choices = f"Choose from {', '.join(known)}."
    if not names:
        raise InputError(f"No target is chosen. {choices}")
    for name in names:
        if name not in known:
            raise InputError(f"There is no target {name!r}. {choices}")
        if reason := known[name].unavailable:
            raise InputError(f"The target {name!r} cannot run here: {reason}.")
    return tuple(known[name] for name in dict.fromkeys(names))


def _has_c_compiler() -> bool:
    """Looks where TVM does."""
    named = os.environ.get("CXX") or os.environ.get("CC")
    return any(
        map(shutil.which, [named] if named else ["g++", "gcc", "clang++", "clang", "c++", "cc"])
    )
