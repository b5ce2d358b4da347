"""Relay modules that have no main, such as TVM's prelude. They can be shown, but not run."""

from dataclasses import dataclass, replace
from typing import Self

from kit.formats.forms import RELAX, Forms
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.semantics.prelude import prelude


@dataclass(frozen=True, eq=False, repr=False)
class RelayLibrary(Program):
    @classmethod
    def parse(cls, text: str, name: str) -> Self:
        """Parse a module with no main, by adding an empty one while the types are checked."""
        module = parse_module(text, name, prelude().data_types.values())
        functions = {**module.functions, "main": n.Function((), n.Tuple(()))}
        typed = cls.from_module(Module(functions, module.data_types), name=name)
        functions = {key: body for key, body in typed.module.functions.items() if key != "main"}
        return replace(typed, module=Module(functions, typed.module.data_types))

    def forms(self) -> Forms:
        """Return the forms other than Relax, since lowering needs a main."""
        return {form: render for form, render in super().forms().items() if form != RELAX}
