"""A way to build and run a program."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from kit.backends.build import Build
from kit.workers.environment import Environment

#: The `target`, `options` and `tvm` columns of a table, which together tell targets apart.
Variant: TypeAlias = tuple[str, str, str | None]


@dataclass(frozen=True)
class Target:
    """One that needs more of the machine is a subclass, which extends the two properties."""

    #: What its rows call it.
    name: str
    description: str
    #: None for the reference interpreter, which builds nothing.
    build: Build | None
    environment: Environment = field(default_factory=Environment)
    #: What the generator should leave out for it, as `Settings.without` takes them.
    lacks: frozenset[str] = frozenset()
    #: For the rows' column of that name.
    timing: str = "native"
    #: The options that have been applied to it, as they were given.
    options: Mapping[str, object] = field(default_factory=dict)
    #: The known faults whose workarounds `build` includes.
    workarounds: tuple[str, ...] = ()
    #: The name or JSON of the target that it is a variant of.
    origin: str | None = None
    #: Whether the user chose no build, so that a report's own takes its place, and chose no TVM.
    as_reported: bool = False
    on_any_tvm: bool = False
    #: Whether the user gave a list of passes, which may be empty.
    has_given_passes: bool = False

    @property
    def code(self) -> str:
        """Python that stands for it in a list of targets."""
        if self.origin is None and not self.options:
            return repr(self.name)
        origin = self.origin or self.name
        keywords = dict(self.options)
        if self.name not in (origin, f"{origin} {self.options_text}"):
            keywords["label"] = self.name
        arguments = [repr(origin), *(f"{name}={value!r}" for name, value in keywords.items())]
        return f"kit.target({', '.join(arguments)})"

    @property
    def install(self) -> str | None:
        """What `add_environment` should be given to make it available."""
        return self.environment.name if self.build and not self.environment.installed else None

    @property
    def unavailable(self) -> str | None:
        """Why this machine cannot run the target, if it cannot."""
        if self.build and not self.environment.installed:
            name = self.environment.name
            if self.environment.is_own_build:
                return f"TVM {name} cannot be used. {self.environment.note}"
            return f"it needs TVM {name}: add it with `relay-lab tvm add {shlex.quote(name)}`"
        if self.build and self.build.needs_c_compiler and not _has_c_compiler():
            return "it needs a C++ compiler: install g++ or clang++, or name one in CXX"
        return None

    @property
    def variant(self) -> Variant:
        return self.name, self.options_text, self.environment.version if self.build else None

    @property
    def options_text(self) -> str:
        return " ".join(
            f"{name}={','.join(value) if isinstance(value, tuple) else value}"
            for name, value in self.options.items()
        )


def _has_c_compiler() -> bool:
    """Looks where TVM does."""
    named = os.environ.get("CXX") or os.environ.get("CC")
    return any(
        map(shutil.which, [named] if named else ["g++", "gcc", "clang++", "clang", "c++", "cc"])
    )
