"""A run of the reference interpreter, recorded as a list of captioned steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kit.draw.labels import short_pattern, shorten
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ops.tensor import Tensor, Undefined
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Environment, LimitedInterpreter, Steps
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Cell, Closure, Data, Value, describe

MAX_MOMENTS = 400
_DEEPEST_VALUE = 5
_SILENT = (n.Local, n.Constant, n.Global, n.ConstructorFunction, n.Block)


@dataclass(frozen=True)
class Moment:
    """The state at one step. Values are kept as text, since the store changes later."""

    caption: str
    node: n.Node
    #: The latest value of each node that has one.
    values: dict[n.Node, str]
    variables: dict[str, str]
    store: dict[str, str]
    #: The active calls, outermost first.
    calls: tuple[str, ...]


def moments(program: TypedProgram, inputs: Inputs) -> list[Moment]:
    narrator = _Narrator(program)
    evaluation = narrator.run_main(inputs)
    narrator.end(evaluation.undefined)
    return narrator.moments


class _Narrator(LimitedInterpreter):
    def __init__(self, program: TypedProgram) -> None:
        super().__init__(program, self._see)
        self.moments: list[Moment] = []
        self._main = program.main
        self._listing = program.listing(show_meta_data=False)
        self._name = self._listing.name_of
        self._names = {function: f"@{name}" for name, function in program.module.functions.items()}
        self._own_names: dict[n.Expr, n.Var] = {}
        for node in program.module.walk():
            if isinstance(node, n.Binding) and isinstance(node.value, n.Function):
                self._names[node.value] = self._name(node.var)
                self._own_names[node.value] = node.var
        self._values: dict[n.Node, str] = {}
        self._cells: dict[Cell, str] = {}
        self._calls = ["@main"]
        self._environment: Environment = {}

    def steps_of(self, expr: n.Expr, environment: Environment) -> Steps:
        if not self.moments:
            self._note("@main starts, with its inputs.", self._main, environment)
        inner = super().steps_of(expr, environment)
        operands: list[Any] = []
        outer_variables, outer_calls = set(environment), len(self._calls)
        while True:
            try:
                part, scope = inner.send(operands[-1] if operands else None)
            except StopIteration as finished:
                value: Value = finished.value
                break
            self._entering(expr, part, scope, operands)
            operands.append((yield part, scope))
        # The interpreter may keep a block's variables, but the student must not see them.
        if isinstance(expr, n.Block | n.Match) and expr is not self._main.body:
            for var in environment.keys() - outer_variables:
                del environment[var]
        del self._calls[outer_calls:]
        if isinstance(value, Cell):
            self._cells.setdefault(value, f"cell {len(self._cells) + 1}")
        if own := self._own_names.get(expr):
            # The interpreter binds a recursive closure later. Do it now to hide the placeholder.
            assert isinstance(value, Closure)
            environment[own] = value
            value.captured.update({own: value} if own in value.captured else {})
        if not isinstance(expr, _SILENT):
            self._see(expr, value)
            self._note(self._outcome(expr, value, operands), expr, environment)
        return value

    def end(self, undefined: str | None) -> None:
        if undefined:
            caption = f"The lesson stops here: {undefined}."
        else:
            self._values[self._main] = self._values[self._main.body]
            caption = f"@main returns {self._values[self._main]}."
        self.moments.append(self._moment(caption, self._main))

    def _see(self, node: n.Node, value: Value) -> None:
        self._values[node] = self._text(value)

    def _note(self, caption: str, node: n.Node, environment: Environment) -> None:
        self._environment = environment
        self.moments.append(self._moment(caption, node))
        if len(self.moments) == MAX_MOMENTS:
            raise Undefined(f"it shows only the first {MAX_MOMENTS} steps")

    def _moment(self, caption: str, node: n.Node) -> Moment:
        # Restore this frame's values, which a deeper call of the same function may have replaced.
        for var, value in self._environment.items():
            self._see(var, value)
        variables = {self._name(var): self._values[var] for var in self._environment}
        store = {name: self._text(cell.value) for cell, name in self._cells.items()}
        return Moment(caption, node, dict(self._values), variables, store, tuple(self._calls))

    def _entering(
        self, expr: n.Expr, part: n.Expr, scope: Environment, operands: Sequence[Any]
    ) -> None:
        match expr:
            case n.If(_, then) if operands:
                branch = "then" if part is then else "else"
                test = self._text(operands[0])
                self._note(f"The condition is {test}, so only “{branch}” runs.", expr, scope)
            case n.Match(_, arms) if operands:
                pattern = next(arm.pattern for arm in arms if arm.body is part)
                bound = self._bindings([v for v in walk(pattern) if isinstance(v, n.Var)], scope)
                fit = (
                    f"{self._text(operands[0])} first matches {short_pattern(pattern, self._name)}"
                )
                self._note(f"{fit}, which binds {bound}." if bound else f"{fit}.", expr, scope)
            case n.Call(_, args) if len(operands) > len(args):
                closure = operands[0]
                name = self._names.get(closure.function, "fn")
                self._calls.append(f"{name}({', '.join(map(self._text, operands[1:]))})")
                caption = f"The call of {name} opens a frame, with "
                caption += self._bindings(closure.function.params, scope) or "no parameters"
                if captured := self._bindings(list(closure.captured), scope):
                    caption += f", and from its closure {captured}"
                self._note(f"{caption}.", expr, scope)

    def _outcome(self, expr: n.Expr, value: Any, operands: Sequence[Any]) -> str:
        text, given = self._text(value), list(map(self._text, operands))
        match expr:
            case n.OpCall(op):
                return f"{op}({', '.join(given)}) gives {text}."
            case n.Function():
                captured = self._bindings(list(value.captured), value.captured) or "nothing"
                return f"A closure is made, but its body does not run yet. It captures {captured}."
            case n.Call():
                return f"The call returns {text}, and its frame is discarded."
            case n.RefCreate():
                return f"The store gets a new cell, which holds {given[0]}. The ref is {text}."
            case n.RefRead():
                return f"Reading {given[0]} gives {text}."
            case n.RefWrite():
                return (
                    f"Now {given[0]} holds {given[1]}, and every copy of the ref sees that value."
                )
            case n.If() | n.Match():
                return f"The {type(expr).__name__.lower()} gives {text}."
            case n.Construct():
                return f"The constructor tags its fields with its name: {text}."
        return f"This evaluates to {text}."

    def _bindings(self, variables: Sequence[n.Var], scope: Environment) -> str:
        return ", ".join(f"{self._name(var)} = {self._text(scope[var])}" for var in variables)

    def _text(self, value: Value, depth: int = _DEEPEST_VALUE) -> str:
        """Format a value. A ref is shown as its cell's name, which makes aliasing visible."""
        match value:
            case Tensor():
                return shorten(" ".join(describe(value).split()), 60)
            case Cell():
                return self._cells[value]
            case Closure(n.Function() as function, captured):
                if function in self._names or not (captured and depth):
                    return f"<{self._names.get(function, 'fn')}>"
                held = (f"{self._name(var)} = {self._text(v, 0)}" for var, v in captured.items())
                return f"<fn with {', '.join(held)}>"
            case Data(_, (_, *_) as fields) | (tuple() as fields) if depth:
                name = value.constructor if isinstance(value, Data) else ""
                return f"{name}({', '.join(self._text(field, depth - 1) for field in fields)})"
        return describe(value, depth)
