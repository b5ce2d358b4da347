"""Modules that have no main, such as TVM's prelude. They can be checked and shown, but not run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kit import files
from kit.forms import Form
from kit.intake.candidate import Request
from kit.intake.modules import tvmscript_modules
from kit.intake.paste import Paste
from kit.intake.relay_text import relay_programs
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.program import Program
from kit.semantics.prelude import prelude
from kit.subject import Subject


@dataclass(frozen=True, eq=False, repr=False)
class Library(Program):
    """Relay definitions with their types."""

    def texts(self) -> Mapping[Form, Callable[[], str]]:
        """Lowering to Relax starts from main, so a library has no such form."""
        return {form: text for form, text in super().texts().items() if form is not Form.RELAX}


def read_library(file: Path, trust: bool) -> Subject | None:
    """The file's module, if it has exactly one and that has no main."""
    paste = Paste(files.read_bytes(file).decode(errors="replace"), str(file))
    match list(relay_programs(paste)), list(tvmscript_modules(paste)):
        case [relay], []:
            module = parse_module(relay.text, paste.name, prelude().data_types.values())
            return None if "main" in module.functions else _checked(module, paste.name)
        case [], [script] if script.entries and "main" not in script.entries:
            # TVMScript is shown whole, whichever function is its entry.
            return script.make(Request(script.entries[0], trust, str(file.parent.absolute())))
    return None


def _checked(module: Module, name: str) -> Library:
    """The checker asks for a main, so an empty one is added and then taken out."""
    functions = {**module.functions, "main": n.Function((), n.Tuple(()))}
    typed = Library.from_module(Module(functions, module.data_types), name=name)
    functions = {key: body for key, body in typed.module.functions.items() if key != "main"}
    return replace(typed, module=Module(functions, typed.module.data_types))
