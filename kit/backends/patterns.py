"""Lowering of patterns: first test whether a value matches, then bind its fields."""

from dataclasses import dataclass
from typing import TypeAlias

from kit.backends.writer import Variable, Writer
from kit.ir import nodes as n
from kit.ir.traverse import children, walk
from kit.ir.types import BOOL, TupleType
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class FieldPath:
    """A variable, or a field within it, such as `pair[0][1]`."""

    variable: Variable
    path: str = ""

    def field(self, index: int) -> "FieldPath":
        return FieldPath(self.variable, f"{self.path}[{index}]")


_Part: TypeAlias = tuple[n.Pattern, FieldPath]


def tag_text(program: TypedProgram, constructor: str) -> str:
    return f'R.const({program.module.owners[constructor].tag(constructor)}, "int32")'


class Patterns:
    def __init__(self, program: TypedProgram, writer: Writer) -> None:
        self._program = program
        self._writer = writer

    def can_fail(self, pattern: n.Node) -> bool:
        return any(map(self._needs_tag_test, walk(pattern)))

    def test(self, pattern: n.Pattern, place: FieldPath) -> str:
        """Emit the test of a pattern that can fail, and return the condition that it matches."""
        return self._test_all([(pattern, place)])

    def bind(self, pattern: n.Pattern, place: FieldPath, scope: dict[n.Var, Variable]) -> None:
        if isinstance(pattern, n.Var):
            scope[pattern] = self._writer.variable(pattern.name, self._program.types[pattern])
            self._writer.bind(scope[pattern], self._text(place))
        elif any(isinstance(part, n.Var) for part in walk(pattern)):
            for part, where in self._parts(pattern, place):
                self.bind(part, where, scope)

    def _test_all(self, pending: list[_Part]) -> str:
        """Nest each test inside the previous one, since a field exists only if the tag matches."""
        writer = self._writer
        pattern, place = pending.pop()
        if not self._needs_tag_test(pattern):
            return self._test_all(pending + self._parts_to_test(pattern, place))
        assert isinstance(pattern, n.ConstructorPattern)
        tag = tag_text(self._program, pattern.constructor)
        has_tag = writer.helper("has_tag", self._text(place), tag)
        if not pending and not any(map(self.can_fail, pattern.fields)):
            return has_tag
        fits = writer.variable("fits", BOOL)
        with writer.branch(f"if {has_tag}:", fits):
            writer.bind(fits, self._test_all(pending + self._parts_to_test(pattern, place)))
        with writer.branch("else:", fits):
            writer.bind(fits, 'R.const(False, "bool")')
        return fits.name

    def _parts_to_test(self, pattern: n.Pattern, place: FieldPath) -> list[_Part]:
        if not any(map(self.can_fail, children(pattern))):
            return []
        return [part for part in self._parts(pattern, place) if self.can_fail(part[0])][::-1]

    def _parts(self, pattern: n.Pattern, place: FieldPath) -> list[_Part]:
        assert isinstance(pattern, n.ConstructorPattern | n.TuplePattern)
        if isinstance(pattern, n.ConstructorPattern):
            payload = TupleType(tuple(self._program.types[field] for field in pattern.fields))
            fields = self._writer.variable(pattern.constructor.lower(), payload)
            self._writer.bind_erased(fields, self._writer.helper("fields_of", self._text(place)))
            place = FieldPath(fields)
        return [(part, place.field(index)) for index, part in enumerate(pattern.fields)]

    def _needs_tag_test(self, pattern: n.Node) -> bool:
        if not isinstance(pattern, n.ConstructorPattern):
            return False
        return len(self._program.module.owners[pattern.constructor].constructors) > 1

    def _text(self, place: FieldPath) -> str:
        return self._writer.use(place.variable) + place.path
