"""The writer of a TVMScript module, which tracks names, layout and captured variables."""

import contextlib
import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from string import Template

from kit.backends.dialect import RUN_TIME_EXTENT, Dialect
from kit.backends.helpers import HELPERS
from kit.ir.names import NameSupply
from kit.ir.printer import tuple_text
from kit.ir.types import ANY, TensorType, Type

_INDENT = "    "
_WIDTH = 100
#: A deeper branch is lifted into a function, since Python allows only 100 levels of indentation.
_MAX_BRANCH_DEPTH = 10
#: The names that the module itself uses, or that TVM's parser puts in scope.
_RESERVED = frozenset(
    {"I", "R", "T", "Module", "float", "tvm", "ir", "relax", "tirx", "metadata", RUN_TIME_EXTENT}
)


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type | None


@dataclass
class FunctionText:
    name: str
    params: list[Variable]
    result: Type | None
    pure: bool
    lines: list[str] = field(default_factory=list)
    depth: int = 0
    bound: set[str] = field(default_factory=set)
    #: The outer variables that the function uses. They become its last parameters.
    captured: dict[str, Variable] = field(default_factory=dict)


def safe_name(hint: str) -> str:
    # Python mangles names that start with two underscores, and TVM's parser drops `_`.
    name = re.sub(r"\W", "_", hint, flags=re.ASCII).lstrip("_") or "unused"
    if name[0].isdigit():
        return f"v{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name


class Writer:
    def __init__(self, dialect: Dialect, wraps_closures: bool = False) -> None:
        self.dialect = dialect
        self._wraps_closures = wraps_closures
        #: The name of each function's wrapper, if closures call it through one.
        self._wrappers: dict[str, str] = {}
        self._function_names = NameSupply(HELPERS)
        self._variable_names = NameSupply()
        self._functions: list[FunctionText] = []
        self._open: list[FunctionText] = []
        self._helpers: set[str] = set()

    @property
    def current(self) -> FunctionText:
        return self._open[-1]

    def function_name(self, hint: str) -> str:
        return self._function_names.fresh(safe_name(hint))

    def inner_name(self, hint: str) -> str:
        """Return a name for a function that is lifted out of the current one."""
        return self.function_name(f"{self._open[0].name}_{hint}")

    def variable(self, hint: str, type_: Type | None) -> Variable:
        return Variable(self._variable_names.fresh(safe_name(hint)), type_)

    def helper(self, name: str, *arguments: str) -> str:
        self._helpers.add(name)
        return f"Module.{name}({', '.join(arguments)})"

    def closure(self, name: str, captured: Iterable[Variable] = ()) -> str:
        if self._wraps_closures and name not in self._wrappers:
            self._wrappers[name] = self.function_name(f"{name}_untyped")
        values = tuple_text(map(self.use, captured))
        return f"R.make_closure(Module.{self._wrappers.get(name, name)}, {values})"

    def write_wrappers(self) -> None:
        """Write the wrappers, which cast their arguments. Their functions must be complete."""
        for wrapped in [
            function for function in self._functions if function.name in self._wrappers
        ]:
            with self.function(self._wrappers[wrapped.name], None, pure=wrapped.pure):
                arguments = []
                for param in (*wrapped.params, *wrapped.captured.values()):
                    untyped = self.parameter(param.name, None)
                    self.bind_erased(typed := self.variable(param.name, param.type), untyped.name)
                    arguments.append(typed.name)
                self.line(f"return Module.{wrapped.name}({', '.join(arguments)})")

    def use(self, variable: Variable) -> str:
        """Return the variable's name, and capture it if it belongs to an outer function."""
        if variable.name not in self.current.bound:
            self.current.captured[variable.name] = variable
        return variable.name

    def line(self, text: str) -> None:
        self.current.lines.append(textwrap.indent(text, _INDENT * self.current.depth))

    def bind(self, target: Variable, text: str) -> None:
        self.current.bound.add(target.name)
        self.line(f"{target.name} = {text}")

    def bind_erased(self, target: Variable, text: str, known_as: Type | None = None) -> None:
        """Bind a value whose Relax type is `known_as`, with a cast if the target's type differs."""
        wanted = self.dialect.annotation(target.type)
        if wanted == self.dialect.annotation(known_as):
            self.bind(target, text)
            return
        cast = f"R.match_cast({text}, {wanted})"
        if len(f"{_INDENT * (self.current.depth + 2)}{target.name} = {cast}") > _WIDTH:
            cast = f"R.match_cast(\n{_INDENT}{text},\n{_INDENT}{wanted},\n)"
        self.bind(target, cast)

    @contextlib.contextmanager
    def function(self, name: str, result: Type | None, *, pure: bool) -> Iterator[FunctionText]:
        """Open a function. Nested functions share one namespace, so captures keep their names."""
        if not self._open:
            self._variable_names = NameSupply()
        function = FunctionText(name, [], result, pure)
        self._functions.append(function)
        self._open.append(function)
        yield function
        # Relax binds `?` from a parameter's shape, so an inner function captures such a parameter.
        anchor = next(filter(_binds_extent, self._open[0].params), None)
        if anchor and not any(map(_binds_extent, function.params)):
            self.use(anchor)
        self._open.pop()

    def parameter(self, hint: str, type_: Type | None) -> Variable:
        variable = self.variable(hint, type_)
        self.current.params.append(variable)
        self.current.bound.add(variable.name)
        return variable

    @contextlib.contextmanager
    def branch(self, header: str, target: Variable) -> Iterator[None]:
        """Open one branch of an `if`. The code emitted inside must end by binding `target`."""
        outer = self.current
        self.line(header)
        outer.depth += 1
        if outer.depth <= _MAX_BRANCH_DEPTH:
            yield
        else:
            with self.function(self.inner_name("branch"), target.type, pure=outer.pure) as lifted:
                yield
                self.line(f"return {target.name}")
            arguments = ", ".join(map(self.use, lifted.captured.values()))
            self.bind(target, f"Module.{lifted.name}({arguments})")
        outer.depth -= 1

    def text(self) -> str:
        dialect = self.dialect
        syntax = {"any": dialect.any_type, "returns_any": dialect.returns_any}
        syntax["builtins"] = dialect.release.container_namespace
        functions = list(map(self._function_text, self._functions))
        used = (text for name, text in HELPERS.items() if name in self._helpers)
        functions += (Template(text).substitute(syntax) for text in used)
        return "@I.ir_module\nclass Module:\n" + _indented("\n\n".join(functions)) + "\n"

    def _function_text(self, function: FunctionText) -> str:
        annotation = self.dialect.annotation
        own = [f"{var.name}: {annotation(var.type)}" for var in function.params]
        captured = [f"{var.name}: {annotation(var.type)}" for var in function.captured.values()]
        opening, closing = f"def {function.name}(", f") -> {annotation(function.result)}:"
        signature = opening + ", ".join(own) + closing
        if captured or (own and len(_INDENT + signature) > _WIDTH):
            params = [f"{text}," for text in own] + [f"{text},  # captured" for text in captured]
            signature = "\n".join([opening, _indented("\n".join(params)), closing])
        decorator = "@R.function" if function.pure else "@R.function(pure=False)"
        body = "\n".join(function.lines)
        if (quoted := f'"{RUN_TIME_EXTENT}"') in body:
            # Only a signature may name a symbolic variable in quotes.
            body = f"{RUN_TIME_EXTENT} = T.int64()\n{body.replace(quoted, RUN_TIME_EXTENT)}"
        return "\n".join([decorator, signature, _indented(body)])


def _binds_extent(variable: Variable) -> bool:
    return isinstance(variable.type, TensorType) and ANY in variable.type.shape


def _indented(text: str) -> str:
    return textwrap.indent(text, _INDENT)
