"""Showing and saving a program in each of its forms, such as Relay text or an SVG diagram."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

from kit.draw import Diagram, layout
from kit.draw.parts import Scene
from kit.errors import InputError
from kit.files import write_files


class Form(NamedTuple):
    #: The value of `--as` that selects this form.
    name: str
    suffix: str


RELAX = Form("relax", ".py")
DOT, SVG, PNG = Form("dot", ".dot"), Form("svg", ".svg"), Form("png", ".png")

#: Maps each form to a function that returns the contents of its file.
Forms: TypeAlias = dict[Form, Callable[[], str | bytes]]


class Displayable(ABC):
    #: The name that rows and messages use for the program, often its file's name.
    name: str
    #: The form that `kit.load` reads back.
    form: ClassVar[Form]

    @abstractmethod
    def astext(self) -> str:
        """Return the program's source text."""

    @abstractmethod
    def scene(self) -> Scene:
        """Return the program's graph, with no part collapsed."""

    def excerpt(self) -> str:
        """Return the text to show a reader, without embedded inputs or encoded constants."""
        return self.astext().strip()

    def dot(self) -> str:
        return Diagram(self.scene()).dot()

    def svg(self) -> str:
        return Diagram(self.scene()).svg()

    def png(self) -> bytes:
        return layout.png(self.dot())

    def forms(self) -> Forms:
        return {self.form: self.astext, DOT: self.dot, SVG: self.svg, PNG: self.png}

    def find_form(self, name: str) -> Form:
        forms = {form.name: form for form in self.forms()}
        if name not in forms:
            raise InputError(f"{self.name} has no form {name!r}. Choose from {', '.join(forms)}.")
        return forms[name]

    def render(self, form: str) -> bytes:
        contents = self.forms()[self.find_form(form)]()
        return contents.encode() if isinstance(contents, str) else contents

    def save(
        self, path: str | PathLike[str], form: str | None = None, overwrite: bool = False
    ) -> Path:
        """Write the program to a file. The suffix selects the form, unless `form` names one."""
        file = Path(path)
        write_files({file: self.render(form or self._form_for(file).name)}, overwrite)
        return file

    def __str__(self) -> str:
        return self.astext()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"image/svg+xml": self.svg(), "text/plain": repr(self)}

    def _form_for(self, file: Path) -> Form:
        matching = [form for form in self.forms() if file.name.lower().endswith(form.suffix)]
        if file.suffix and not matching:
            known = ", ".join(form.suffix for form in self.forms())
            raise InputError(f"{file}: unknown suffix; use one of {known}, or name a form")
        return max(matching, key=lambda form: len(form.suffix), default=self.form)
