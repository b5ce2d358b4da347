"""What can be run: a program of ours, a TVMScript module as given, or a model to import."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from kit.backends.build import Build
from kit.draw import Diagram, layout
from kit.draw.dot_text import to_dot
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.forms import Form
from kit.ir import nodes as n
from kit.ir.types import TensorType
from kit.semantics.budget import stoppable
from kit.semantics.inputs import GivenInputs, Inputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.typed import TypedProgram
from kit.traits import Traits


class Subject(ABC):
    """All that the runner, the tracer, the localiser and the exporter need of one."""

    name: str
    #: The inputs that came with it, if any.
    input_sets: tuple[Inputs, ...]
    #: The report's own code around it, as a `kit.runner.driver.Driver`. It is no field, so that an
    #: edited copy is no longer taken for the report.
    driver: Any = None

    #: What the rows call the source of `expected`.
    judge: ClassVar[str] = "reference"
    #: Whether TVM gets someone else's text. If it refuses that, the kit is not to blame.
    as_given: ClassVar[bool] = True
    #: The form of `astext`.
    form: ClassVar[Form] = Form.RELAX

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

    @abstractmethod
    def astext(self) -> str: ...

    @abstractmethod
    def scene(self) -> Scene:
        """Its picture, with nothing folded."""

    def with_driver(self, driver: Any) -> Self:
        driven = copy.copy(self)
        vars(driven)["driver"] = driver
        return driven

    def without_driver(self) -> Self:
        return self.with_driver(None) if self.driver else self

    def relax_for(self, build: Build, release: str | None) -> str | None:
        """The TVMScript that the script hands to that release's parser, if it has any."""
        return None

    def reading_at(self, inputs: Inputs) -> TypedProgram | None:
        """What it means on these inputs, in the kit's IR, if that can be said."""
        return None

    def why_unread(self, inputs: Inputs) -> str:
        """Why there is no reading, or nothing if there is one."""
        return ""

    def flaw(self, inputs: Inputs) -> str | None:
        """What the kit finds wrong with it on these inputs. TVM is right to refuse it then."""
        return None

    def reader_failure(self, inputs: Inputs) -> Exception | None:
        """What the kit itself raised as it read this. It is the kit's bug if TVM can run this."""
        return None

    def unclaimed(self, refusal: str) -> str | None:
        """The gap in TVM, if that is what this message from its `parse` step shows."""
        return None

    def expected(self, inputs: Inputs, checkpoint: Callable[[], None]) -> Evaluation | None:
        """What a right compiler gives. None leaves that to a control."""
        reading = self.reading_at(inputs)
        with stoppable(checkpoint):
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
    def unrunnable(self) -> str | None:
        """Why the kit can build it but not call it. It then has no input sets."""
        return None

    def dot(self) -> str:
        return to_dot(Diagram(self.scene()).scene())

    def svg(self) -> str:
        return layout.svg(self.dot())

    def png(self) -> bytes:
        return layout.png(self.dot())

    def texts(self) -> Mapping[Form, Callable[[], str]]:
        """The forms that it has, other than PNG."""
        return {self.form: self.astext, Form.DOT: self.dot, Form.SVG: self.svg}

    def render(self, form: Form | str) -> bytes:
        """The contents of a file that holds it in that form."""
        if form == Form.PNG:
            return self.png()
        if form not in (texts := self.texts()):
            forms = ", ".join([*texts, Form.PNG])
            raise InputError(f"there is no form {str(form)!r} of {self.name}; choose from {forms}")
        return texts[Form(form)]().encode()

    def save(
        self, path: str | PathLike[str], form: Form | str | None = None, overwrite: bool = False
    ) -> Path:
        """Write it, in the form that the file's suffix names unless one is given."""
        file = Path(path)
        contents = self.render(form or (Form.of(file) if file.suffix else self.form))
        try:
            if file.is_file() and not overwrite and file.read_bytes() != contents:
                raise InputError(f"{file} exists with other contents; overwrite it or rename")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents)
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}") from None
        return file

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"image/svg+xml": self.svg(), "text/plain": repr(self)}


def constructs_of(program: TypedProgram) -> frozenset[str]:
    nodes = program.module.walk()
    return frozenset(
        each.op if isinstance(each, n.OpCall) else type(each).__name__ for each in nodes
    )
