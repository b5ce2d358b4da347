"""Whether a module keeps to the allow-list, so that TVM's parser may be given it.

That parser evaluates each expression as Python, with the builtins and `tvm` in reach, and it
evaluates strings in shapes too. So the rules are:

- Statements and expressions are of the few kinds that TVMScript has.
- `I`, `R` and `T` are used only as the vocabulary says. A variable has only a few known fields.
- A name that means something to Python or to the parser is used only where the module has given
  it another meaning, and only if the first is harmless: the parser evaluates some things early.
- A string is written out as an argument of a known function. It is never held or computed, so
  each one that TVM evaluates, or looks up, is seen here.
- A kernel names no other function. Across targets, TVM calls one as the C function of that name.
"""

import ast
import builtins
import re
from typing import NoReturn

from kit.errors import InputError, NeedsTrust
from kit.formats.common.python import (
    CONSTANT_KEY,
    argument,
    bound_names,
    callee,
    decorator,
    dotted,
    elements,
    expression_in,
    keyword,
    parse,
    string,
    type_variable,
)
from kit.formats.tvmscript import allow_list as known

Scope = frozenset[str]

_NAMESPACES = ("I", "R", "T")
_PARSER_GLOBALS = ("tvm", "ir", "relax", "tir", "tirx", "Tx", "Axis", "TypeVar", "metadata", "np")
# A notebook adds some builtins, and a frozen Python lacks those of `site`.
_SITE = ("copyright", "credits", "exit", "help", "license", "quit")
_RESERVED = frozenset((*dir(builtins), *_SITE, *_PARSER_GLOBALS, *_NAMESPACES)) - known.BUILTINS
_REUSABLE = frozenset((*_PARSER_GLOBALS, *_NAMESPACES)) | known.REUSABLE_BUILTINS
_OPERATIONS = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Slice, ast.Starred, ast.UnaryOp)
#: Strings reach generated C. There a name can hold no call, and a message cannot end its literal.
_NAME = re.compile(r"[\w .,:/+<>=-]*", re.ASCII)
_MESSAGE = re.compile(r"(?!.*(\*/|/\*))[\w .,:;!%/+*<>=&|()\[\]{}'-]*", re.ASCII)
_LIMITS = ("feature.", "max_", "supports_")
_LONGEST_QUOTE = 60


def check_permitted(source: str, name: str = "<text>", line_shift: int = 0) -> None:
    """Raises `NeedsTrust` at the first thing in a bare module that the allow-list lacks."""
    tree = parse(source, name)
    if line_shift:
        ast.increment_lineno(tree, line_shift)
    _Inspection(name, tree).source(tree)


class _Inspection:
    def __init__(self, name: str, tree: ast.Module) -> None:
        self.name = name
        classes = [each for each in tree.body if isinstance(each, ast.ClassDef)]
        members = [statement for each in classes for statement in each.body]
        functions = [each for each in members if isinstance(each, ast.FunctionDef)]
        self.members = {each.name for each in functions}
        self.members.update(*(bound_names(s) for s in members if isinstance(s, ast.Assign)))
        self.kernels = {each.name for each in functions if _is_exported_kernel(each)}
        self.module_names = _names_of_module(tree, classes[0].name) if classes else set()
        #: The names by which a function of the module can be reached.
        self.reaching = Scope((*self.members, *(each.name for each in classes)))
        self.kernel: ast.FunctionDef | None = None

    def refuse(self, node: ast.AST, what: str) -> NoReturn:
        raise NeedsTrust(f"{self.name}:{getattr(node, 'lineno', 1)}: the module {what}")

    def not_listed(self, node: ast.AST) -> NoReturn:
        quoted = ast.unparse(node).partition("\n")[0][:_LONGEST_QUOTE]
        self.refuse(node, f"has `{quoted}`, which is not on the allow-list and would run as Python")

    # Statements

    def source(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            names = [getattr(node, field, None) for field in ("id", "attr", "name", "arg")]
            for each in (each for each in names if str(each).startswith("__")):
                self.refuse(node, f"uses the name {each}, which may reach into Python")
        for statement in tree.body:
            if isinstance(statement, ast.ClassDef) and statement is tree.body[-1]:
                self.module(statement)
            elif (declared := type_variable(statement)) is None or declared in _RESERVED:
                self.not_listed(statement)

    def module(self, node: ast.ClassDef) -> None:
        if node.bases or node.keywords or node.name in _RESERVED:
            self.refuse(node, f"is a Python class, {node.name}, whose code would run")
        self.decorated(node, "I.ir_module")
        for statement in node.body:
            self.kernel = (
                statement
                if isinstance(statement, ast.FunctionDef) and _is_kernel(statement)
                else None
            )
            self.statement(statement, Scope())

    def decorated(self, node: ast.ClassDef | ast.FunctionDef, *choices: str) -> None:
        if len(node.decorator_list) != 1 or decorator(node) not in choices:
            self.refuse(node, f"has {node.name}, which is not plainly an @{' or @'.join(choices)}")
        if getattr(node, "type_params", None):
            self.not_listed(node)
        if isinstance(call := node.decorator_list[0], ast.Call):
            flags = [each.value for each in call.keywords if each.arg]
            plain = all(ast.unparse(flag) in ("True", "False") for flag in flags)
            if call.args or len(flags) < len(call.keywords) or not plain:
                self.not_listed(call)

    def function(self, node: ast.FunctionDef, scope: Scope) -> None:
        self.decorated(node, "R.function", "T.prim_func")
        if _is_kernel(node) and node is not self.kernel:
            self.refuse(node, f"has the kernel {node.name} inside another function")
        if node.name.startswith(known.REGISTERED):
            self.refuse(node, f"has {node.name}, which could stand for a function of TVM's own")
        if node.args.vararg:  # The parser never binds it.
            self.not_listed(node.args.vararg)
        parameters = self.parameters(node, node.args)
        for annotation in (*(each.annotation for each in node.args.args), node.returns):
            if annotation:
                self.expression(annotation, scope, is_annotation=True)
        self.block(node.body, scope | parameters)

    def parameters(self, owner: ast.AST, node: ast.arguments) -> Scope:
        if node.defaults or node.kwonlyargs or node.posonlyargs or node.kwarg:
            self.not_listed(owner)
        return Scope(each.arg for each in (*node.args, node.vararg) if each)

    def block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            # Only these names are ever looked for, and to copy them all would be quadratic.
            bound = self.statement(statement, scope)
            scope |= bound & _RESERVED | bound & self.reaching

    def statement(self, node: ast.stmt, scope: Scope) -> Scope:
        """The names that it surely binds for the statements after it."""
        match node:
            case ast.FunctionDef():
                self.function(node, scope)
            case ast.Assign([target], value):
                self.expression(value, scope)
                return self.target(target, scope)
            case ast.AnnAssign(target, annotation, value):
                self.expression(annotation, scope, is_annotation=True)
                bound = self.target(target, scope)
                if value:
                    self.expression(value, scope)
                    return bound
            case ast.AugAssign(target, _, value):
                self.expression(target, scope)
                self.expression(value, scope)
            case ast.For(target, loop, body, []):
                self.expression(loop, scope)
                self.block(body, scope | self.target(target, scope))
            case ast.With(items, body):
                for item in items:
                    self.expression(item.context_expr, scope)
                    scope |= self.target(item.optional_vars, scope)
                self.block(body, scope)
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                self.expression(test, scope)
                self.block(body, scope)
                self.block(otherwise, scope)
            case ast.Assert(test, message):
                self.expression(test, scope)
                if message:
                    self.argument(message, scope, _MESSAGE)
            case ast.Expr(ast.Constant()) | ast.Pass() | ast.Break() | ast.Continue():
                pass
            case ast.Expr(value) | ast.Return(value):
                if value:
                    self.expression(value, scope)
            case _:
                self.not_listed(node)
        return Scope()

    def target(self, node: ast.expr | None, scope: Scope) -> Scope:
        match node:
            case ast.Name(name):
                return Scope([name])
            case ast.Tuple(parts) | ast.List(parts):
                return Scope().union(*(self.target(part, scope) for part in parts))
            case ast.Subscript():
                self.expression(node, scope)
            case ast.expr():
                self.not_listed(node)
        return Scope()

    # Expressions

    def expression(self, node: ast.expr, scope: Scope, is_annotation: bool = False) -> None:
        path = dotted(node)
        match node:
            case ast.Constant(bool() | int() | float() | None):
                pass
            case ast.Attribute() if _is_global(path, scope):
                if not (path in known.TYPES or known.SCALAR_TYPE.fullmatch(path)):
                    self.not_listed(node)
            case ast.Name(name) | ast.Attribute(ast.Name(name)) if (
                self.kernel and name in self.reaching and name not in scope
            ):
                what = "another function, which may become a call of C's own"
                self.refuse(node, f"has a kernel, {self.kernel.name}, that uses {what}")
            case ast.Name(name):
                if name in _RESERVED and not (name in scope and name in _REUSABLE):
                    self.not_listed(node)
            case ast.Attribute(ast.Name(owner), member) if owner in self.module_names:
                if member not in self.members:
                    raise InputError(f"{self.name}:{node.lineno}: the module has no {member}")
            case ast.Attribute(owner, field) if field in known.FIELDS:
                self.expression(owner, scope)
            case ast.Subscript(ast.Subscript(ast.Name("metadata"), key), ast.Constant(int())):
                if string(key) != CONSTANT_KEY:
                    self.not_listed(node)
            case ast.Subscript(owner, index) if is_annotation and dotted(owner) == "T.Buffer":
                self.call(ast.copy_location(ast.Call(owner, elements(index), []), node), scope)
            case ast.Call():
                # A type keeps its strings as they are, and so could hand them to a variable.
                if callee(node) in known.TYPES and callee(node)[0] == "R" and not is_annotation:
                    self.not_listed(node)
                self.call(node, scope)
            case _ if isinstance(node, (ast.Tuple, ast.List, ast.Subscript, *_OPERATIONS)):
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self.expression(part, scope)
            case _:
                self.not_listed(node)

    def call(self, node: ast.Call, scope: Scope) -> None:
        path = callee(node)
        if any(each.arg is None for each in node.keywords):
            self.not_listed(node)
        arguments = [*node.args, *(each.value for each in node.keywords)]
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in known.METHODS
        if _is_global(path, scope):
            if path not in known.CALLS and not known.SCALAR_TYPE.fullmatch(path):
                self.refuse(node, f"calls {path}, which is not on the allow-list")
            self.named_things(node, path, scope)
        elif is_method and isinstance(node.func, ast.Attribute):
            self.expression(node.func.value, scope)
        elif ast.unparse(node).lower() in ("float('inf')", "float('-inf')", "float('nan')"):
            return
        else:
            for part in (node.func, *arguments):
                self.expression(part, scope)
            return
        shape = argument(node, *known.EVALUATED[path]) if path in known.EVALUATED else None
        for each in arguments:
            is_free_text = each is shape or path in known.WITH_MESSAGES
            self.argument(each, scope, _MESSAGE if is_free_text else _NAME)

    def argument(self, node: ast.expr, scope: Scope, strings: re.Pattern[str]) -> None:
        """Of a known function. Only here may strings, tables, types and lambdas stand."""
        match node:
            case ast.Constant(str(text)):
                if not strings.fullmatch(text):
                    self.refuse(
                        node, f"has the string {text[:_LONGEST_QUOTE]!r}, which may be code"
                    )
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self.argument(part, scope, strings)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self.attribute(key or node, value)
                    self.argument(key or node, scope, _NAME)
                    self.argument(value, scope, _NAME)
            case ast.Attribute(owner, "dtype") if not _is_global(dotted(node), scope):
                self.expression(owner, scope)  # It is a string, so it may go no further.
            case ast.Lambda(parameters, body):
                self.expression(body, scope | self.parameters(node, parameters))
            case _:
                self.expression(node, scope, is_annotation=True)

    def named_things(self, node: ast.Call, path: str, scope: Scope) -> None:
        """Check the strings that TVM would evaluate, look up or hand to another tool."""
        by_place = (*known.PACKED_CALLS, *known.EVALUATED, "T.attr", "R.Callable")
        if path in by_place and any(isinstance(each, ast.Starred) for each in node.args):
            self.not_listed(node)
        if path in known.FUNCTION_CALLS and not dotted(argument(node, 0, "gvar", "func")):
            self.not_listed(node)
        if path in known.EVALUATED and (shape := argument(node, *known.EVALUATED[path])):
            for part in ast.walk(shape):
                self.extent(part, scope)
        if path in known.PACKED_CALLS:
            named = argument(node, 0, "func", "global_symbol")
            if string(named) not in known.PACKED | self.kernels and not self.is_member(named):
                quoted = ast.unparse(named or node)[:_LONGEST_QUOTE]
                self.refuse(node, f"would call {quoted} in TVM's runtime, which may do anything")
        if path == "R.Callable" and (derivation := argument(node, 3, "derive_func")):
            if string(derivation) not in known.DERIVATIONS:
                self.not_listed(derivation)
        elif path == "T.attr":
            self.scoped_attributes(node)
        elif path in ("T.target", "I.vdevice"):
            self.target_options(node)

    def is_member(self, node: ast.expr | None) -> bool:
        owner, _, member = dotted(node).partition(".")
        return owner in self.module_names and member in self.members

    def extent(self, node: ast.AST, scope: Scope) -> None:
        if (text := string(node)) is None:
            return
        inner = expression_in(text)
        if inner is None or any(dotted(each).startswith("__") for each in ast.walk(inner)):
            self.refuse(node, f"has {text[:_LONGEST_QUOTE]!r} in a shape, where it would run")
        for each in ast.walk(inner):
            ast.copy_location(each, node)
        self.expression(inner, scope)

    def attribute(self, key: ast.expr, value: ast.expr | None) -> None:
        name = string(key) or ""
        symbol = string(value) or ""
        if not known.ATTRIBUTE.fullmatch(name) and name not in known.TARGET_OPTIONS:
            quoted = ast.unparse(key)[:_LONGEST_QUOTE]
            self.refuse(key, f"sets the attribute {quoted}, which may bring in foreign code")
        if name == "global_symbol" and (
            not symbol.isidentifier() or symbol.startswith(known.REGISTERED)
        ):
            self.refuse(key, "gives a function a symbol that could stand for one of TVM's own")

    def scoped_attributes(self, node: ast.Call) -> None:
        keys = [key for each in ast.walk(node) if isinstance(each, ast.Dict) for key in each.keys]
        if named := argument(node, 1, "attr_key"):
            keys = [named]
        for key in keys or [None]:
            if not known.SCOPED_ATTRIBUTE.fullmatch(string(key) or ""):
                quoted = ast.unparse(key or node)[:_LONGEST_QUOTE]
                self.refuse(node, f"sets the attribute {quoted}, which may bring in foreign code")

    def target_options(self, node: ast.Call) -> None:
        for part in ast.walk(node):
            options = re.findall(r"(?:^|\s)-+([^\s=]*)", string(part) or "")
            if isinstance(part, ast.Dict):
                options = [string(key) or "" for key in part.keys]
            for option in options:
                if option not in known.TARGET_OPTIONS and not option.startswith(_LIMITS):
                    self.refuse(node, f"gives a target the option {option!r}")


def _is_global(path: str, scope: Scope) -> bool:
    root, dot, _ = path.partition(".")
    return bool(dot) and root in _NAMESPACES and root not in scope


def _is_kernel(node: ast.FunctionDef) -> bool:
    return decorator(node) == "T.prim_func"


def _is_exported_kernel(node: ast.FunctionDef) -> bool:
    """The VM finds such a function by its name before it looks among the runtime's own."""
    tables = (each for each in ast.walk(node) if isinstance(each, ast.Dict))
    entries = (entry for table in tables for entry in zip(table.keys, table.values, strict=True))
    symbols = {string(value) for key, value in entries if string(key) == "global_symbol"}
    is_private = _is_kernel(node) and keyword(node.decorator_list[-1], "private")
    return _is_kernel(node) and not is_private and symbols <= {node.name}


def _names_of_module(tree: ast.Module, class_name: str) -> set[str]:
    """The class's name and `cls`, unless anything else is ever bound to them."""
    aliases = {
        node.targets[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and dotted(node.value) == class_name
    }
    others = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                if node not in aliases:
                    others.add(name)
    names = {class_name, *map(dotted, aliases)} - others - _RESERVED - known.BUILTINS
    return names if class_name in names else set()
