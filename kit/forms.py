"""The forms in which a program can be shown or saved."""

from enum import StrEnum
from pathlib import Path

from kit.errors import InputError


class Form(StrEnum):
    RELAY = "relay"
    TYPES = "types"
    AST = "ast"
    RELAX = "relax"
    ONNX = "onnx"
    DOT = "dot"
    SVG = "svg"
    PNG = "png"

    @property
    def suffix(self) -> str:
        return {"types": ".types.relay", "ast": ".txt", "relax": ".py"}.get(self, f".{self}")

    @classmethod
    def of(cls, path: Path) -> "Form":
        """The form that a file's name asks for."""
        fitting = [form for form in cls if path.name.lower().endswith(form.suffix)]
        if path.suffix and not fitting:
            known = ", ".join(form.suffix for form in cls)
            raise InputError(f"{path}: no form has this suffix; use one of {known}, or name a form")
        return max(fitting, key=lambda form: len(form.suffix), default=cls.RELAY)
