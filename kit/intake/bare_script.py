"""A trusted script that creates no module, such as one that only calls TVM's simplifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.draw.parts import Box, Kind, Scene, Vertex
from kit.errors import InputError
from kit.formats.forms import RELAX
from kit.formats.subject import Subject
from kit.ir.types import TensorType
from kit.semantics.inputs import GivenInputs, Inputs

_NO_MODULE = "the script creates no module"


@dataclass(frozen=True, eq=False, repr=False)
class BareScript(Subject):
    """A script with no module, whose verdict depends only on how the script ends."""

    name: str
    source: str
    input_sets: tuple[Inputs, ...] = ()

    form = RELAX

    @property
    def input_types(self) -> dict[str, TensorType]:
        return {}

    def inputs(self, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
        if given is not None:
            raise InputError(f"{self.name} takes no inputs: {_NO_MODULE}")
        return ()

    @property
    def why_unrunnable(self) -> str:
        return _NO_MODULE

    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        raise Unsupported(f"There is nothing to build: {_NO_MODULE}")

    def astext(self) -> str:
        return self.source

    def scene(self) -> Scene:
        script = Box("script", Kind.FUNCTION, "script", [Vertex("none", Kind.CALL, "no module")])
        return Scene(Box("root", Kind.GROUP, "", [script]), [])

    @property
    def node_count(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"<{self.name}: a script that creates no module>"
