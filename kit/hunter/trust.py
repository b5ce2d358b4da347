"""Which of the code that a store names may run. A store may have come from anyone."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from kit.backends.pass_sources import PassSource
from kit.errors import InputError
from kit.formats.registry import MODEL_FORMATS
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.runner.target import Target
from kit.runner.target_spec import TargetSpec


@dataclass(frozen=True)
class TrustedCode:
    """By default, no own pass or PyTorch model may run, and only the TVMs that are listed here."""

    #: The source of own passes, by file or module.
    sources: Mapping[str, PassSource] = field(default_factory=dict)
    #: The names of TVMs. An own build's name is the path of a Python, which the kit executes.
    tvms: Collection[str] = ()
    #: Whether it includes the models that are stored as Python.
    has_models: bool = False

    @classmethod
    def named_by(cls, targets: Iterable[Target]) -> Self:
        built = [target for target in targets if target.build]
        sources = (target.tvm_build.sources for target in built)
        return cls(
            {home: source for own in sources for home, source in own.items()},
            {target.environment.name for target in built},
        )

    def program(self, source: str, text: str, name: str) -> Subject:
        """Read a stored program."""
        if not (known := MODEL_FORMATS.get(source)):
            return Program.from_text(text, name)
        if known.text_is_code and not self.has_models:
            raise InputError(
                f"{name} is a model that is stored as Python, so reading it runs that code. If you"
                " trust the store, open it with trust=True."
            )
        return known.from_text(text, name)

    def granted(self, spec: TargetSpec) -> TargetSpec:
        return replace(spec, sources=self.sources, is_tvm_trusted=spec.tvm in self.tvms)
