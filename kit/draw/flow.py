"""A program's data flow: a vertex for each value, and an edge for each use of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kit.draw.labels import short_constant, short_pattern, short_type
from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.semantics.typed import TypedProgram

PRELUDE_KEY = "prelude"

_COMMUTATIVE = frozenset(
    {"add", "multiply", "maximum", "minimum", "equal", "not_equal"}
    | {f"{family}_{op}" for family in ("logical", "bitwise") for op in ("and", "or", "xor")}
)


def data_flow(program: TypedProgram) -> Scene:
    return _Tracer(program).scene()


class _Tracer:
    def __init__(self, program: TypedProgram) -> None:
        self._program = program
        self._ids = program.module.ids
        self._listing = program.listing(show_meta_data=False)
        self._box = Box("root", Kind.GROUP, "")
        self._edges: list[Edge] = []
        self._definitions: dict[n.Var, Vertex] = {}
        self._unfinished_functions: set[Vertex] = set()
        self._last_effect: dict[Box, Vertex] = {}

    def scene(self) -> Scene:
        prelude = self._program.prelude_functions
        functions = self._program.module.functions
        for name, function in functions.items():
            if name not in prelude:
                self._global_function(name, function)
        if used := [name for name in functions if name in prelude]:
            with self._inside(Box(PRELUDE_KEY, Kind.GROUP, "prelude")):
                for name in used:
                    self._global_function(name, functions[name])
        return Scene(self._box, self._edges)

    def _value(self, expr: n.Expr) -> Vertex:
        """Draw `expr`, and return the vertex that produces its value."""
        match expr:
            case n.Local(var):
                return self._definitions[var]
            case n.Block(bindings, result):
                for binding in bindings:
                    self._bind(binding)
                return self._value(result)
            case n.Global(name):
                return self._apply(expr, Kind.FUNCTION, f"@{name}")
            case n.Constant():
                return self._apply(expr, Kind.CONSTANT, short_constant(expr))
            case n.OpCall(op, args):
                return self._apply(expr, Kind.OPERATOR, op, args)
            case n.Tuple(fields):
                return self._apply(expr, Kind.TUPLE, "tuple", fields)
            case n.Project(operand, index):
                return self._apply(expr, Kind.TUPLE, f"field {index}", [operand])
            case n.Construct(constructor, fields):
                return self._apply(expr, Kind.CONSTRUCTOR, constructor, fields)
            case n.ConstructorFunction(constructor):
                return self._apply(expr, Kind.CONSTRUCTOR, constructor)
            case n.RefCreate(value):
                return self._apply(expr, Kind.REF, "ref", [value])
            case n.RefRead(ref):
                return self._sequence(self._apply(expr, Kind.REF, "ref_read", [ref]))
            case n.RefWrite(ref, value):
                return self._sequence(self._apply(expr, Kind.REF, "ref_write", [ref, value]))
            case n.Function():
                return self._closure(expr)
            case n.Call():
                return self._call(expr)
            case n.If():
                return self._if(expr)
            case n.Match():
                return self._match(expr)
        raise TypeError(f"cannot draw {type(expr).__name__}")

    def _bind(self, binding: n.Binding) -> None:
        if isinstance(binding.value, n.Function):
            vertex = self._closure(binding.value, binding.var)
        else:
            vertex = self._definitions[binding.var] = self._value(binding.value)
        if not (binding.graph or vertex.name or vertex.kind is Kind.VARIABLE):
            vertex.name = self._listing.name_of(binding.var)

    def _global_function(self, name: str, function: n.Function) -> None:
        result = self._vertex(function, Kind.FUNCTION, "return")
        result.type = short_type(self._program.types[function.body])
        self._function(function, f"def @{name}", result)

    def _closure(self, function: n.Function, var: n.Var | None = None) -> Vertex:
        vertex = self._vertex(function, Kind.FUNCTION, "fn")
        if var:
            self._definitions[var] = vertex
        self._function(function, f"fn {self._listing.name_of(var)}" if var else "fn", vertex)
        return vertex

    def _function(self, function: n.Function, title: str, result: Vertex) -> None:
        self._unfinished_functions.add(result)
        with self._inside(Box(f"box{self._ids[function]}", Kind.FUNCTION, title, node=function)):
            for param in function.params:
                self._variable(param)
            self._connect(self._value(function.body), result)
            self._box.items.append(result)
        self._unfinished_functions.remove(result)

    def _call(self, call: n.Call) -> Vertex:
        if isinstance(call.callee, n.Global):
            # The name identifies the callee. Edges between functions would cross the whole diagram.
            vertex = self._apply(call, Kind.CALL, f"call @{call.callee.name}", call.args)
        else:
            callee = self._value(call.callee)
            name = (
                f" {self._listing.name_of(call.callee.var)}"
                if isinstance(call.callee, n.Local)
                else ""
            )
            vertex = self._apply(call, Kind.CALL, f"call{name}", call.args)
            self._connect(callee, vertex, link=Link.INDIRECT)
        return vertex if self._program.is_pure(call) else self._sequence(vertex)

    def _if(self, expr: n.If) -> Vertex:
        condition = self._value(expr.condition)
        results = []
        for title, branch in (("then", expr.then), ("else", expr.otherwise)):
            with self._inside(Box(f"{title}{self._ids[branch]}", Kind.BRANCH, title, node=branch)):
                results.append(self._branch_value(branch))
        return self._join(self._apply(expr, Kind.BRANCH, "if"), condition, results)

    def _match(self, expr: n.Match) -> Vertex:
        subject = self._value(expr.subject)
        results = []
        for number, arm in enumerate(expr.arms, 1):
            title = f"{number}. {short_pattern(arm.pattern, self._listing.name_of)} ⇒"
            with self._inside(Box(f"box{self._ids[arm]}", Kind.MATCH, title, node=arm)):
                for part in walk(arm.pattern):
                    if isinstance(part, n.Var):
                        self._connect(subject, self._variable(part), link=Link.INDIRECT)
                results.append(self._branch_value(arm.body))
        vertex = self._apply(expr, Kind.MATCH, "match?" if expr.partial else "match")
        return self._join(vertex, subject, results)

    def _branch_value(self, body: n.Expr) -> Vertex:
        result = self._value(body)
        if any(item is result for item in self._box.walk()):
            return result
        junction = Vertex(f"via{self._ids[body]}", Kind.JUNCTION, "", node=body)
        self._box.items.append(junction)
        self._connect(result, junction)
        return junction

    def _join(self, vertex: Vertex, selector: Vertex, results: list[Vertex]) -> Vertex:
        self._connect(selector, vertex, "?")
        for result in results:
            self._connect(result, vertex)
        return vertex

    def _apply(self, node: n.Node, kind: Kind, title: str, args: Sequence[n.Expr] = ()) -> Vertex:
        sources = [self._value(arg) for arg in args]
        vertex = self._vertex(node, kind, title)
        self._box.items.append(vertex)
        commutes = kind is Kind.OPERATOR and title in _COMMUTATIVE
        numbered = len(sources) > 1 and (not commutes or len(set(sources)) == 1)
        for position, source in enumerate(sources):
            self._connect(source, vertex, str(position) if numbered else "")
        return vertex

    def _variable(self, var: n.Var) -> Vertex:
        self._definitions[var] = self._apply(var, Kind.VARIABLE, self._listing.name_of(var))
        return self._definitions[var]

    def _sequence(self, effect: Vertex) -> Vertex:
        if self._box in self._last_effect:
            self._connect(self._last_effect[self._box], effect, link=Link.ORDER)
        self._last_effect[self._box] = effect
        return effect

    def _connect(
        self, source: Vertex, target: Vertex, label: str = "", link: Link = Link.VALUE
    ) -> None:
        if source in self._unfinished_functions:
            link = Link.RECURSION
        self._edges.append(Edge(source, target, label, link))

    def _vertex(self, node: n.Node, kind: Kind, title: str) -> Vertex:
        type_ = short_type(self._program.types[node])
        return Vertex(f"n{self._ids[node]}", kind, title, type_, node=node)

    @contextmanager
    def _inside(self, box: Box) -> Iterator[None]:
        outer, self._box = self._box, box
        outer.items.append(box)
        yield
        self._box = outer
