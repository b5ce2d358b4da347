"""A program in any format, as the runner sees it."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

from kit.backends.build import Build
from kit.formats.forms import Displayable
from kit.formats.ported import Ported
from kit.formats.traits import Traits
from kit.ir import nodes as n
from kit.ir.types import TensorType
from kit.semantics.budget import stoppable
from kit.semantics.inputs import GivenInputs, Inputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.typed import TypedProgram
from kit.upstream.passes import Language


class ReportCode(Protocol):
    """The Python around a program in a bug report. `kit.runner.driver` implements it."""

    @property
    def typical_build(self) -> Build: ...

    @property
    def rows(self) -> Callable[..., list[Any]]: ...


class Subject(Displayable):
    """A program that can be built and run. The defaults suit one that no oracle can evaluate."""

    #: The inputs that came with it, if any.
    input_sets: tuple[Inputs, ...]
    #: This is not a dataclass field, so an edited copy loses it and is not taken for the report.
    driver: ReportCode | None = None

    #: The name that rows give to the source of `expected`.
    oracle: ClassVar[str] = "reference"
    #: Whether TVM gets someone else's text. If TVM refuses that, the kit is not to blame.
    is_external: ClassVar[bool] = True
    #: The IR that its text is written in, or that it is imported into by default.
    language: ClassVar[Language] = "relax"

    @property
    @abstractmethod
    def input_types(self) -> dict[str, TensorType]:
        """By name, in the order in which the script takes them."""

    @abstractmethod
    def inputs(self, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
        """Checked sets of inputs: those given, or its own, or seeded ones."""

    @abstractmethod
    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        """With the steps of `kit.backends.script`. Raises `Unsupported`."""

    @property
    @abstractmethod
    def node_count(self) -> int:
        """Its size, counted in functions, their parameters, and expressions other than names."""

    def with_inputs(self, input_sets: tuple[Inputs, ...]) -> Self:
        return replace(self, input_sets=input_sets)  # type: ignore[type-var]

    def with_driver(self, driver: ReportCode | None) -> Self:
        driven = copy.copy(self)
        vars(driven)["driver"] = driver
        return driven

    def without_driver(self) -> Self:
        return self.with_driver(None) if self.driver else self

    def entered_at(self, function: str | None) -> Self | None:
        """The program with that function as its entry, or None if it has no such function."""
        return self if function in (None, "main") else None

    @property
    def is_kernel(self) -> bool:
        """Whether the entry is a prim_func, whose results are the buffers that it writes."""
        return False

    def respelled(self, release: str | None = None) -> Ported:
        """Its source, ported to that release. Formats that need no porting give no text."""
        return Ported("", ())

    def relax_for(self, build: Build, release: str | None) -> str | None:
        """The TVMScript that the script hands to that release's parser, if it has any."""
        return None

    def reading_at(self, inputs: Inputs) -> TypedProgram | None:
        """What it means on these inputs, in the kit's IR, if that can be said."""
        return None

    def reading_variables(self, inputs: Inputs) -> Mapping[str, n.Var]:
        """The variables of `reading_at`, by the keys of their vertices in `scene`."""
        return {}

    def source_line(self, key: str) -> int | None:
        """The line of `astext` that defines the vertex with this key, if that is known."""
        return None

    def why_no_reading(self, inputs: Inputs) -> str:
        """Why there is no reading, or nothing if there is one."""
        return ""

    def why_invalid(self, inputs: Inputs) -> str | None:
        """What the kit finds wrong with it on these inputs. TVM is right to refuse it then."""
        return None

    def translator_failure(self, inputs: Inputs) -> Exception | None:
        """What the kit itself raised as it read this. It is the kit's bug if TVM can run this."""
        return None

    def declared_gap(self, refusal: str) -> str | None:
        """The gap in TVM, if that is what this message from its `parse` step shows."""
        return None

    def expected(self, inputs: Inputs, check_cancel: Callable[[], None]) -> Evaluation | None:
        """What a right compiler gives. None leaves that to a control."""
        reading = self.reading_at(inputs)
        with stoppable(check_cancel):
            return evaluate(reading, inputs) if reading else None

    @property
    def constructs(self) -> frozenset[str]:
        """Operators by Relay's names, and kinds of node, as the catalogue's `uses` has them."""
        return frozenset()

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    def written_inputs(self) -> frozenset[str]:
        """Those that a run is meant to change."""
        return frozenset()

    def is_repeatable(self, inputs: Inputs) -> bool:
        """Whether it is safe to run again on tensors that it has changed, as timing does."""
        return True

    @property
    def why_unrunnable(self) -> str | None:
        """Why the kit can build it but not call it. It then has no input sets."""
        return None


def constructs_of(program: TypedProgram) -> frozenset[str]:
    nodes = program.module.walk()
    return frozenset(
        each.op if isinstance(each, n.OpCall) else type(each).__name__ for each in nodes
    )
