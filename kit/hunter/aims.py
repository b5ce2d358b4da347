"""A target as plain data, which a store can keep and another machine can make again."""

from __future__ import annotations

import functools
import json
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kit.backends.build import Build
from kit.errors import InputError, NoTvm
from kit.runner.environment import label_of
from kit.runner.faults import known_faults, stepped_around
from kit.runner.options import checked_options, with_options
from kit.runner.target import Target
from kit.runner.targets import find_targets

QUICK, DEFAULT = "llvm-quick", "llvm"


@dataclass(frozen=True)
class Aim:
    #: A target's name, or its JSON.
    base: str
    #: The environment's name, and the version that its TVM had.
    tvm: str
    version: str
    options: Mapping[str, Any] = field(default_factory=dict)
    #: The known faults whose step-arounds are applied.
    around: tuple[str, ...] = ()

    @classmethod
    def of(cls, target: Target) -> Aim:
        options = {name: value for name, value in target.options.items() if name != "tvm"}
        environment = target.environment
        return cls(target.origin or target.name, environment.name, environment.version, options)

    @classmethod
    def from_json(cls, text: str) -> Aim:
        plain = json.loads(text)
        options, around = checked_options(plain["options"]), tuple(plain["around"])
        return cls(**plain | {"options": options, "around": around})

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def with_options(self, **options: Any) -> Aim:
        return replace(self, options=checked_options({**self.options, **options}))

    @property
    def tvm_label(self) -> str:
        return label_of(self.tvm, self.version)

    @property
    def shortcut(self) -> str | None:
        return "no argument checks, LLVM's opt level 0" if self.base == QUICK else None

    @property
    def at_default_settings(self) -> Aim:
        return replace(self, base=DEFAULT) if self.shortcut else self

    @property
    def target(self) -> Target:
        target = with_options(_found(self.base, self.tvm, self.version), self.options)
        assert target.build
        faults = {fault.name: fault for fault in known_faults()}
        applied = [faults[name] for name in self.around if name in faults]
        return replace(target, build=stepped_around(target.build, applied))

    @property
    def build(self) -> Build:
        build = self.target.build
        assert build
        return build


@functools.cache
def _found(base: str, tvm: str, version: str) -> Target:
    """`version` only keys the cache, since a rebuilt TVM may have another."""
    try:
        (target,) = find_targets(base, tvm=tvm)
    except InputError as error:
        raise NoTvm(f"On {platform.node()}: {error}") from None
    return target
