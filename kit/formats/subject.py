"""A program in any format, as the runner sees it."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

from kit.backends.build import Build
from kit.errors import InputError
from kit.formats.forms import Displayable
from kit.formats.ported import Ported
from kit.formats.traits import Traits
from kit.ir import nodes as n
from kit.ir.types import TensorType
from kit.ops.conventions import judging_floats
from kit.ops.tensor import Array
from kit.semantics.budget import cancellable
from kit.semantics.inputs import GivenInputs, Inputs, checked_sets, seeded_without_reference
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.special_inputs import special_sets
from kit.semantics.typed import TypedProgram
from kit.upstream.passes import Language


class ReportCode(Protocol):
    """The Python around a program in a bug report. `kit.runner.driver` implements it."""

    @property
    def typical_build(self) -> Build: ...

    @property
    def rows(self) -> Callable[..., list[Any]]: ...


class Subject(Displayable):
    """A program that can be built and run.

    A subclass is a frozen dataclass with the fields `name` and `input_sets`. It sets `form` and
    implements `input_types`, `script`, `node_count`, `astext` and `scene`. With the defaults for
    everything else, the program is checked against TVM's unoptimised build.
    """

    #: The input sets that came with the program. This may be empty.
    input_sets: tuple[Inputs, ...]
    #: The Python code of the report that the program came from. This is not a dataclass field, so
    #: an edited copy loses it and is not mistaken for the report.
    driver: ReportCode | None = None

    #: The name of the oracle behind `expected`, as the `judge` column shows it.
    oracle: ClassVar[str] = "reference"
    #: Whether TVM receives the user's own text, not text that the kit emitted. If TVM rejects an
    #: external program, the kit is not at fault.
    is_external: ClassVar[bool] = True
    #: The IR that the program is written in, or is imported into by default.
    language: ClassVar[Language] = "relax"

    @property
    @abstractmethod
    def input_types(self) -> dict[str, TensorType]:
        """The types of the entry function's parameters, by name and in calling order."""

    def inputs(self, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
        """Return the input sets to run on: `given`, else `input_sets`, else seeded ones.

        Raises `InputError` if a set does not fit the parameters.
        """
        if self.why_unrunnable:
            return ()
        if given is None and not self.input_sets:
            return self.seeded_sets
        origin = f"the inputs of {self.name}" if given is None else "inputs"
        sets = self.input_sets if given is None else given
        return checked_sets(sets, self.input_types, origin, self.input_check)

    @property
    def seeded_sets(self) -> tuple[Inputs, ...]:
        """Random input sets, for a program that has none. They are the same in every process."""
        return (seeded_without_reference(self.name, self.input_types),)

    def special_inputs(self, first: Inputs | None = None) -> tuple[Inputs, ...]:
        """Return the input sets that strict floats add, which are variants of the first set."""
        if self.oracle != "reference" or self.why_unrunnable:
            return ()
        first = self.inputs()[0] if first is None else first

        def oracle(inputs: Inputs) -> Evaluation | None:
            try:
                self.inputs(inputs)
            except InputError:  # For example, a parameter's annotation fixes its value.
                return None
            with judging_floats(strictly=True):
                return self.expected(inputs, lambda: None)

        return special_sets(first, oracle)

    @property
    def input_check(self) -> Callable[[Inputs], object] | None:
        """A check that raises `InputError`, to use instead of comparing with `input_types`."""
        return None

    @abstractmethod
    def script(self, build: Build, input_sets: Sequence[Inputs], release: str | None = None) -> str:
        """Return a standalone script that builds the program and runs it on that TVM release.

        The script defines the steps that `kit.backends.script` lists. Raises `Unsupported` if the
        program cannot be built in that way.
        """

    @property
    @abstractmethod
    def node_count(self) -> int:
        """The number of functions, parameters and expressions, not counting uses of names."""

    def with_inputs(self, input_sets: tuple[Inputs, ...]) -> Self:
        """Return a copy that carries these input sets. They are not checked."""
        return replace(self, input_sets=input_sets)  # type: ignore[type-var]

    def with_driver(self, driver: ReportCode | None) -> Self:
        """Return a copy that is attached to a report's code."""
        driven = copy.copy(self)
        vars(driven)["driver"] = driver
        return driven

    def without_driver(self) -> Self:
        """Return the program alone, detached from any report's code."""
        return self.with_driver(None) if self.driver else self

    def entered_at(self, function: str | None) -> Self | None:
        """Return the program with that entry function, or None if it has no such function.

        If `function` is None, the current entry is kept.
        """
        return self if function in (None, "main") else None

    @property
    def is_kernel(self) -> bool:
        """Whether the entry is a prim_func, whose results are the buffers that it writes."""
        return False

    def respelled(self, release: str | None = None) -> Ported:
        """Return the source ported to that TVM release. It is empty if the format is not ported."""
        return Ported("", ())

    def readable(self) -> str | None:
        """Return an imported model as `repro.py` should show it, or None if that loses data."""
        return None

    def stored_text(self) -> str:
        """Return the text that a hunt keeps, which has the inputs and loses nothing."""
        return self.astext()

    def relax_for(self, build: Build, release: str | None) -> str | None:
        """Return the TVMScript that `script` passes to TVM's parser, or None if there is none."""
        return None

    def reading_at(self, inputs: Inputs) -> TypedProgram | None:
        """Return the translation to the kit's IR at these inputs' shapes, or None if it fails."""
        return None

    def resized_inputs(self, inputs: Inputs) -> list[Inputs]:
        """Return these inputs at the other sizes that the `symbolic` style of lowering accepts."""
        return []

    def takes_other_sizes(self, build: Build, release: str | None) -> bool:
        """Return whether the module for that build and release accepts `resized_inputs`."""
        return False

    def translation_variables(self, inputs: Inputs) -> Mapping[str, n.Var]:
        """Map the key of each vertex in `scene` to its variable in `reading_at`."""
        return {}

    def source_line(self, key: str) -> int | None:
        """Return the line of `astext` that defines a vertex of `scene`, or None if unknown."""
        return None

    def why_untranslatable(self, inputs: Inputs) -> str:
        """Return a clause that says why `reading_at` returns None, or "" if it does not."""
        return ""

    def why_invalid(self, inputs: Inputs) -> str | None:
        """Return why the program is invalid on these inputs, so that TVM may reject it, or None."""
        return None

    def translator_failure(self, inputs: Inputs) -> Exception | None:
        """Return the exception, if any, with which the kit's own translator crashed.

        That is a bug in the kit if TVM can run the program.
        """
        return None

    def declared_gap(self, refusal: str) -> str | None:
        """If an error from the script's `parse` step means that TVM lacks a feature, say so.

        `refusal` is the error's class and message. None means that the error may be a fault.
        """
        return None

    def prepared_outputs(self, inputs: Inputs) -> Sequence[Array] | None:
        """Return a model's outputs once its own framework has prepared it for TVM, if it does."""
        return None

    def expected(self, inputs: Inputs, check_cancel: Callable[[], None]) -> Evaluation | None:
        """Return the correct outputs, or None to check against the unoptimised build instead.

        `check_cancel` must be called now and then. It raises if the user has stopped the run.
        """
        reading = self.reading_at(inputs)
        with cancellable(check_cancel):
            return evaluate(reading, inputs) if reading else None

    @property
    def constructs(self) -> frozenset[str]:
        """The Relay operator names and node classes in use, to match a known fault's `uses`."""
        return frozenset()

    @property
    def traits(self) -> Traits:
        """The facts about the program that the false-positive filters need."""
        return Traits()

    @property
    def written_inputs(self) -> frozenset[str]:
        """The names of the inputs that a correct run modifies."""
        return frozenset()

    def is_repeatable(self, inputs: Inputs) -> bool:
        """Return whether the program can safely rerun on inputs that it modified, for timing."""
        return True

    @property
    def why_unrunnable(self) -> str | None:
        """A clause that says why the program can be built but not called, or None if it can."""
        return None


def constructs_of(program: TypedProgram) -> frozenset[str]:
    nodes = program.module.walk()
    return frozenset(
        node.op if isinstance(node, n.OpCall) else type(node).__name__ for node in nodes
    )
