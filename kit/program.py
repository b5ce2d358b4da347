"""A program as users hold it: it can be drawn, lowered and saved."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from kit import backends, draw
from kit.errors import InputError
from kit.forms import Form
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True, eq=False, repr=False)
class Program(TypedProgram):
    def relax(self) -> str:
        """The program as a TVMScript module."""
        try:
            return backends.relax_module(self)
        except backends.Unsupported as reason:
            raise InputError(f"{self.name} cannot be lowered to Relax: {reason}") from None

    def dot(self) -> str:
        return draw.dot(self)

    def svg(self) -> str:
        return draw.svg(self)

    def png(self) -> bytes:
        return draw.png(self)

    def render(self, form: Form | str) -> bytes:
        """The contents of a file that holds the program in that form."""
        if form == Form.PNG:
            return self.png()
        texts = {
            Form.RELAY: self.astext,
            Form.TYPES: self.typed_text,
            Form.AST: self.ast,
            Form.RELAX: self.relax,
            Form.DOT: self.dot,
            Form.SVG: self.svg,
        }
        if form not in texts:
            raise InputError(f"there is no form {form!r}; choose from {', '.join(Form)}")
        return texts[Form(form)]().encode()

    def save(
        self, path: str | PathLike[str], form: Form | str | None = None, overwrite: bool = False
    ) -> Path:
        """Write the program, in the form that the file's suffix names unless one is given."""
        file = Path(path)
        contents = self.render(form or Form.of(file))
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
