"""A report's build, as the options that a user would give."""

import shlex
from dataclasses import asdict, dataclass
from typing import Any, Self

from kit.backends.build import Build


@dataclass(frozen=True)
class Suggestion:
    passes: tuple[str, ...] = ()
    opt_level: int | None = None
    pipeline: str | None = None
    vm_mode: str | None = None
    target: str | None = None

    @classmethod
    def of(cls, build: Build) -> Self:
        if build.needs_relay:
            return cls(build.passes, build.opt_level, target=f"relay-{build.executor}")
        kind = str(build.target["kind"])
        vm_mode = None if build.vm_mode == "bytecode" else build.vm_mode
        return cls(build.passes, None, build.pipeline, vm_mode, None if kind == "llvm" else kind)

    def __bool__(self) -> bool:
        return bool(self._given())

    def options(self) -> dict[str, Any]:
        """As keywords for `kit.run`."""
        return {"targets" if name == "target" else name: v for name, v in self._given().items()}

    def __str__(self) -> str:
        """As options of the command."""
        given = self._given() | ({"passes": ",".join(self.passes)} if self.passes else {})
        pairs = ((f"--{name.replace('_', '-')}", str(value)) for name, value in given.items())
        return shlex.join(word for pair in pairs for word in pair)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}
