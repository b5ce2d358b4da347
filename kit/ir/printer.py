"""The printer for Relay's text format. It emits only syntax that TVM's parser accepts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from kit.ir import nodes as n
from kit.ir.literals import format_attribute, format_constant
from kit.ir.metadata import CONSTANT, write_metadata
from kit.ir.module import DataDefinition, Module
from kit.ir.names import NameSupply, identifier
from kit.ir.types import TypeParam

VERSION_LINE = '#[version = "0.0.5"]'

#: Returns the comment to put after an expression or a bound variable, if any.
Annotate: TypeAlias = Callable[[n.Node], object]

_SIGNATURE_WIDTH = 70


@dataclass(frozen=True)
class Listing:
    text: str
    #: Each node's range in the text, as character offsets.
    ranges: Mapping[n.Node, tuple[int, int]]

    def name_of(self, var: n.Var) -> str:
        """Return the variable's printed name, which is unique in its function."""
        start, end = self.ranges[var]
        return self.text[start:end].partition(":")[0]


def tuple_text(fields: Iterable[str]) -> str:
    parts = list(fields)
    return f"({', '.join(parts)}{',' if len(parts) == 1 else ''})"


def listing(
    module: Module, show_meta_data: bool = True, annotate: Annotate | None = None, footer: str = ""
) -> Listing:
    """Print a module. `footer` goes after the definitions and before the metadata."""
    printer = _Printer(annotate)
    printer.write(f"{VERSION_LINE}\n")
    for data in module.data_types.values():
        printer.write(f"{_data_definition_text(data)}\n\n")
    for number, (name, function) in enumerate(module.functions.items()):
        printer.write("\n" if number else "")
        printer.definition(name, function)
    if footer:
        printer.write(f"\n{footer}\n")
    if printer.constants and show_meta_data:
        printer.write(f"\n{write_metadata(printer.constants)}")
    elif printer.constants:
        printer.write("\n// The data of meta[relay.Constant] is left out of this listing.\n")
    return Listing("".join(printer.pieces), printer.ranges)


def _data_definition_text(data: DataDefinition) -> str:
    cases = "".join(
        f"  {name}({', '.join(map(str, fields))}),\n" if fields else f"  {name},\n"
        for name, fields in data.constructors.items()
    )
    return f"type {data.name}{_generic(data.params)} {{\n{cases}}}"


def pattern_text(pattern: n.Pattern) -> str:
    printer = _Printer(None)
    printer.node(pattern)
    return "".join(printer.pieces)


def _generic(params: Sequence[TypeParam]) -> str:
    return f"[{', '.join(map(str, params))}]" if params else ""


class _Printer:
    def __init__(self, annotate: Annotate | None) -> None:
        self.annotate = annotate
        self.pieces: list[str] = []
        self.length = 0
        self.indent = 0
        self.ranges: dict[n.Node, tuple[int, int]] = {}
        self.constants: list[n.Constant] = []
        self.names: dict[n.Var, str] = {}
        self.supply = NameSupply()
        self.graph_numbers = count()

    def write(self, text: str) -> None:
        self.pieces.append(text)
        self.length += len(text)

    def new_line(self) -> None:
        self.write("\n" + "  " * self.indent)

    @contextmanager
    def indented(self, opening: str, closing: str) -> Iterator[None]:
        self.write(opening)
        self.indent += 1
        yield
        self.indent -= 1
        self.new_line()
        self.write(closing)

    def definition(self, name: str, function: n.Function) -> None:
        self.names, self.supply = {}, NameSupply()
        start = self.length
        self.function(f"def @{name}", function)
        self.finish(function, start)
        self.write("\n")

    def finish(self, node: n.Node, start: int) -> None:
        self.ranges[node] = (start, self.length)
        if self.annotate and isinstance(node, n.Expr | n.Var) and (note := self.annotate(node)):
            # Relay's comments nest, so the note must not contain either delimiter.
            self.write(f" /* {str(note).replace('*/', '* /').replace('/*', '/ *')} */")

    def node(self, node: n.Node) -> None:
        start = self.length
        self.emit(node)
        self.finish(node, start)

    def operand(self, expr: n.Node) -> None:
        """Print an expression within a line, where a let or a match needs brackets."""
        if isinstance(expr, n.Block):
            self.body(expr, "(", ")")
        elif isinstance(expr, n.Match):
            self.write("(")
            self.node(expr)
            self.write(")")
        else:
            self.node(expr)

    def head(self, expr: n.Expr) -> None:
        """Print the callee of a call or the operand of a projection."""
        if isinstance(expr, n.Local | n.Global | n.Tuple | n.Block | n.Match):
            self.operand(expr)
        else:
            self.sequence("(", [expr])

    def body(self, expr: n.Expr, opening: str = "{", closing: str = "}") -> None:
        with self.indented(opening, closing):
            self.new_line()
            self.node(expr)

    def sequence(self, opening: str, items: Sequence[n.Node], closing: str = ")") -> None:
        self.write(opening)
        for number, item in enumerate(items):
            self.write(", " if number else "")
            self.operand(item)
        self.write(closing)

    def name(self, var: n.Var) -> str:
        if var not in self.names:
            self.names[var] = self.supply.fresh(identifier(var.name))
        return self.names[var]

    def constant(self, constant: n.Constant) -> str:
        self.constants.append(constant)
        return f"meta[{CONSTANT}][{len(self.constants) - 1}]"

    def attribute(self, value: n.AttrValue) -> str:
        return self.constant(value) if isinstance(value, n.Constant) else format_attribute(value)

    def function(self, opening: str, function: n.Function) -> None:
        opening += f"{_generic(function.type_params)}("
        width = sum(len(f"%{self.name(var)}: {var.annotation}, ") for var in function.params)
        if len(function.params) > 1 and width > _SIGNATURE_WIDTH:
            with self.indented(opening, ")"):
                for param in function.params:
                    self.new_line()
                    self.node(param)
                    self.write("" if param is function.params[-1] else ",")
        else:
            self.sequence(opening, function.params)
        self.write(f" -> {function.result_annotation} " if function.result_annotation else " ")
        self.body(function.body)

    def emit(self, node: n.Node) -> None:
        match node:
            case n.Local(var):
                self.write(f"%{self.names.get(var, var.name)}")
            case n.Var(_, annotation):
                name = self.name(node)
                self.write(f"%{name}: {annotation}" if annotation else f"%{name}")
            case n.OpCall(op, args, attrs):
                self.sequence(f"{op}(", args, "")
                written = [f"{name}={self.attribute(value)}" for name, value in attrs.items()]
                self.write(f"{', ' if args and attrs else ''}{', '.join(written)})")
            case n.Binding(var, value, graph):
                if graph:
                    start = self.length
                    self.names[var] = str(next(self.graph_numbers))
                    self.write(f"%{self.names[var]}")
                    self.ranges[var] = (start, self.length)
                else:
                    self.write("let ")
                    self.node(var)
                self.write(" = ")
                self.operand(value)
                self.write(";")
            case n.Block(bindings, result):
                for binding in bindings:
                    self.node(binding)
                    self.new_line()
                self.node(result)
            case n.Constant():
                self.write(format_constant(node) or self.constant(node))
            case n.Global(name):
                self.write(f"@{name}")
            case n.Tuple(fields) | n.TuplePattern(fields):
                self.sequence("(", fields, ",)" if len(fields) == 1 else ")")
            case n.Project(operand, index):
                self.head(operand)
                self.write(f".{index}")
            case n.If(condition, then, otherwise):
                self.sequence("if (", [condition], ") ")
                self.body(then)
                self.body(otherwise, " else {")
            case n.Function():
                self.function("fn ", node)
            case n.Call(callee, args):
                self.head(callee)
                self.sequence("(", args)
            case n.Construct(name, fields) | n.ConstructorPattern(name, fields) if fields:
                self.sequence(f"{name}(", fields)
            case n.Construct(name) | n.ConstructorPattern(name) | n.ConstructorFunction(name):
                self.write(name)
            case n.Match(subject, arms, partial):
                self.sequence("match? (" if partial else "match (", [subject], ") ")
                with self.indented("{", "}"):
                    for arm in arms:
                        self.new_line()
                        self.node(arm)
                        self.write(",")
            case n.Arm(pattern, body):
                self.node(pattern)
                self.write(" => ")
                if isinstance(body, n.Block | n.Match | n.If | n.Function):
                    self.body(body)
                else:
                    self.node(body)
            case n.Wildcard():
                self.write("_")
            case n.RefCreate(value):
                self.sequence("ref(", [value])
            case n.RefRead(ref):
                self.sequence("ref_read(", [ref])
            case n.RefWrite(ref, value):
                self.sequence("ref_write(", [ref, value])
