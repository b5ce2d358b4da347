"""The targets, variants and TVM versions that are selected in the explorer."""

from collections.abc import Mapping, Sequence

from kit.api import Targets
from kit.errors import InputError
from kit.runner.faults.records import find_fault, working_around
from kit.runner.target import Target
from kit.runner.targets import TvmChoice, described_targets, find_targets, list_targets
from kit.workers.tvms import default_environment, find_environment, list_environments


class Selection:
    def __init__(
        self, targets: Targets, tvm: TvmChoice, step_around: Mapping[str, Sequence[str]]
    ) -> None:
        self.named = list_targets()
        self.variants: list[Target] = []
        given = tvm if isinstance(tvm, Sequence) and not isinstance(tvm, str) else [tvm]
        chosen = [find_environment(version) for version in given if version is not None]
        self.environments = {version.name: version for version in [*list_environments(), *chosen]}
        self.default_tvm = default_environment().name
        self.tvm = [version.name for version in chosen] or [self.default_tvm]
        self.ticked: list[str] = []
        if targets:
            find_targets(targets, tvm=chosen)
            for target in described_targets(targets):
                self.add(target)
        for name, faults in step_around.items():
            self._work_around(name, faults)

    def _work_around(self, name: str, faults: Sequence[str]) -> None:
        """Apply workarounds to a variant. A named target must always mean the same build."""
        known = [*map(find_fault, faults)]
        for at, variant in enumerate(self.variants):
            if variant.name == name and variant.build:
                self.variants[at] = working_around(variant, known)
                return
        raise InputError(f"step_around must name a kit.target(...) from targets, not {name!r}.")

    def add(self, new: Target) -> None:
        """Tick a target, and add it to the variants if it is not listed yet."""
        if self._by_name().get(new.name, new) != new:
            raise InputError(f"Another target is already called {new.name!r}. Choose another name.")
        if new.name not in self._by_name():
            self.variants.append(new)
        if new.name not in self.ticked:
            self.ticked = [*self.ticked, new.name]

    def reload(self) -> None:
        self.named = list_targets()
        self.environments |= {version.name: version for version in list_environments()}

    def on_each_tvm(self, bases: Sequence[Target]) -> tuple[Target, ...]:
        tvm = [self.environments[name] for name in self.tvm]
        return described_targets(bases, tvm=tvm) if bases else ()

    @property
    def targets(self) -> tuple[Target, ...]:
        """Each ticked target on each ticked TVM."""
        return self.on_each_tvm(self._bases)

    @property
    def lacks(self) -> frozenset[str]:
        return frozenset().union(*(target.lacks for target in self.targets))

    def arguments(self) -> list[str]:
        """Return the source of the `kit.explorer` arguments that recreate this selection."""
        arguments = [f"targets=[{', '.join(base.code for base in self._bases)}]"]
        if self.tvm != [self.default_tvm]:
            arguments.append(f"tvm={self.tvm!r}")
        if around := {base.name: [*base.workarounds] for base in self._bases if base.workarounds}:
            arguments.append(f"step_around={around!r}")
        return arguments

    @property
    def _bases(self) -> list[Target]:
        return [self._by_name()[name] for name in self.ticked]

    def _by_name(self) -> dict[str, Target]:
        return {target.name: target for target in [*self.named, *self.variants]}


def group_of(named: Target) -> str:
    build = named.build
    if build and build.needs_relay:
        return "Real Relay"
    if named.timing == "emulated":
        return "Arm, emulated"
    return "GPUs" if build and build.target["kind"] not in ("llvm", "c") else "This CPU"
