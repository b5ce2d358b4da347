"""A run of the reference interpreter, recorded as a list of captioned steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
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
_OPENING = (
    "The program starts by calling @main. Each call gets a frame, which holds that call's own"
    " variables, like a function's locals in Python."
)
_DEEPEST_VALUE = 5
_NEWEST_FRAMES = 8
_SILENT = (n.Local, n.Constant, n.Global, n.ConstructorFunction, n.Block)


@dataclass(frozen=True)
class Moment:
    """The state at one step. Values are kept as text, since the store changes later."""

    caption: str
    node: n.Node
    #: The global function whose code is running.
    function: n.Function
    #: The values of the running call, and of the calls that made its closure.
    values: dict[n.Node, str]
    store: dict[str, str]
    #: Each active call and its variables, outermost first.
    frames: Sequence[tuple[str, str]]
    #: At the start of a call, its parameters. `node` is then the call, in the caller's frame.
    parameters: Sequence[n.Var] | None = None


@dataclass(eq=False)
class _Frame:
    """One call. It evaluates each node of its function at most once."""

    function: n.Function
    #: The frame in which this call's closure was made. A global function has none.
    maker: _Frame | None = None
    call: str = "@main"
    environment: Environment = field(default_factory=dict)
    values: dict[n.Node, str] = field(default_factory=dict)

    def with_makers(self) -> Iterator[_Frame]:
        if self.maker:
            yield from self.maker.with_makers()
        yield self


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
        self._cells: dict[Cell, str] = {}
        self._frames = [_Frame(self._main)]
        self._makers: dict[Closure, _Frame] = {}

    def steps_of(self, expr: n.Expr, environment: Environment) -> Steps:
        if not self.moments:
            self._frames[0].environment = environment
            self._note(_OPENING, self._main, self._main.params)
        inner = super().steps_of(expr, environment)
        operands: list[Any] = []
        outer_variables = set(environment)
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
        if isinstance(expr, n.Function) and isinstance(value, Closure):
            self._makers[value] = self._frames[-1]
        if isinstance(value, Cell):
            self._cells.setdefault(value, f"cell {len(self._cells) + 1}")
        if own := self._own_names.get(expr):
            # The interpreter binds a recursive closure later. Do it now to hide the placeholder.
            assert isinstance(value, Closure)
            environment[own] = value
            value.captured.update({own: value} if own in value.captured else {})
        if not isinstance(expr, _SILENT):
            self._see(expr, value)
            self._note(self._outcome(expr, value, operands), expr)
        return value

    def end(self, undefined: str | None) -> None:
        if undefined:
            caption = f"The lesson stops here: {undefined}."
        else:
            caption = f"@main returns {self._frames[0].values[self._main.body]}."
        self.moments.append(self._moment(caption, self._main))

    def _call(self, closure: Closure, args: list[Value]) -> Steps:
        if not isinstance(closure.function, n.Function):
            return (yield from super()._call(closure, args))
        self._frames.append(_Frame(closure.function, self._makers.get(closure)))
        result = yield from super()._call(closure, args)
        self._frames.pop()
        return result

    def _see(self, node: n.Node, value: Value) -> None:
        self._frames[-1].values[node] = self._text(value)

    def _note(self, caption: str, node: n.Node, parameters: Sequence[n.Var] | None = None) -> None:
        self.moments.append(replace(self._moment(caption, node), parameters=parameters))
        if len(self.moments) == MAX_MOMENTS:
            raise Undefined(f"it shows only the first {MAX_MOMENTS} steps")

    def _moment(self, caption: str, node: n.Node) -> Moment:
        around = list(self._frames[-1].with_makers())
        values = {seen: text for frame in around for seen, text in frame.values.items()}
        store = {name: self._text(cell.value) for cell, name in self._cells.items()}
        frames = [
            (frame.call, self._bindings(list(frame.environment), frame.environment))
            for frame in self._frames[-_NEWEST_FRAMES:]
        ]
        if older := len(self._frames) - len(frames):
            frames.insert(0, (f"… and {older} more", ""))
        return Moment(caption, node, around[0].function, values, store, frames)

    def _entering(
        self, expr: n.Expr, part: n.Expr, scope: Environment, operands: Sequence[Any]
    ) -> None:
        match expr:
            case n.If(_, then) if operands:
                branch = "first branch, “then”," if part is then else "“else” branch"
                test = self._text(operands[0])
                self._note(f"The condition is {test}, so only the {branch} runs.", expr)
            case n.Match(_, arms) if operands:
                pattern = next(arm.pattern for arm in arms if arm.body is part)
                bound = self._bindings([v for v in walk(pattern) if isinstance(v, n.Var)], scope)
                caption = "A match tries its patterns in order, like Python's match. The first that"
                caption += (
                    f" fits {self._text(operands[0])} is {short_pattern(pattern, self._name)}"
                )
                self._note(f"{caption}, which sets {bound}." if bound else f"{caption}.", expr)
            case n.Call(callee, args) if len(operands) > len(args):
                closure, frame = operands[0], self._frames[-1]
                name = self._names.get(closure.function, "fn")
                name = self._name(callee.var) if isinstance(callee, n.Local) else name
                frame.call = f"{name}({', '.join(map(self._text, operands[1:]))})"
                frame.environment = scope
                caption = f"The call {frame.call} gets a new frame, with "
                caption += self._bindings(closure.function.params, scope) or "no parameters"
                if captured := self._bindings(list(closure.captured), scope):
                    caption += f". Its closure supplies {captured}"
                self._note(f"{caption}.", expr, closure.function.params)

    def _outcome(self, expr: n.Expr, value: Any, operands: Sequence[Any]) -> str:
        text, given = self._text(value), list(map(self._text, operands))
        match expr:
            case n.OpCall(op):
                return f"{op}({', '.join(given)}) gives {text}."
            case n.Function():
                captured = self._bindings(list(value.captured), value.captured) or "nothing"
                return (
                    "Like lambda in Python, fn makes a function without running it. The result is"
                    " a closure: the code, and the outer variables that it uses."
                    f" It captures {captured}."
                )
            case n.Call():
                caller = self._frames[-1].call
                return f"The call returns {text}, and its frame is discarded. {caller} carries on."
            case n.RefCreate():
                return (
                    f"ref makes a cell that can be changed, like the Python list [{given[0]}]."
                    f" Cells live in the store, outside every frame. This one is {text}."
                )
            case n.RefRead():
                return f"ref_read looks in {given[0]}, and finds {text}."
            case n.RefWrite():
                return f"ref_write puts {given[1]} in {given[0]}. Every ref to that cell sees it."
            case n.If():
                return f"The if gives {text}, the value of its branch, like “x if c else y”."
            case n.Match():
                return f"The match gives {text}, the value of the arm that it chose."
            case n.Construct(name):
                return (
                    f"{name} is a constructor. Like a Python dataclass, it makes a value that"
                    f" remembers its kind and its fields: {text}."
                )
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
                return f"<fn: {', '.join(held)}>"
            case Data(_, (_, *_) as fields) | (tuple() as fields) if depth:
                name = value.constructor if isinstance(value, Data) else ""
                return f"{name}({', '.join(self._text(part, depth - 1) for part in fields)})"
        return describe(value, depth)
