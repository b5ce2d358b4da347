"""Checks a module against the allow-list, before TVM's parser may see it.

TVM's parser evaluates every expression, and every string in a shape, as Python, with access to
the builtins and to `tvm`. The rules are therefore:

- Only the kinds of statement and expression that TVMScript needs are permitted.
- `I`, `R` and `T` may be used only as `allow_list` says. A variable has only a few known fields.
- A name that Python or the parser predefines may be used only where the module has rebound it, and
  only if the predefined value is harmless, because the parser evaluates some expressions early.
- A string must be a literal argument of a listed function. It is never stored or computed, so this
  check sees every string that TVM evaluates or looks up.
- A kernel may not name another function. Across targets, TVM calls the C function of that name.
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
from kit.formats.tvmscript.spelling import check_spelling
from kit.formats.tvmscript.syntax import global_symbols, nodes_in

Scope = frozenset[str]

_NAMESPACES = ("I", "R", "T")
_PARSER_GLOBALS = ("tvm", "ir", "relax", "tir", "tirx", "Tx", "Axis", "TypeVar", "metadata", "np")
# A notebook adds some builtins, and a frozen Python lacks the ones from `site`.
_SITE = ("copyright", "credits", "exit", "help", "license", "quit")
_RESERVED = frozenset((*dir(builtins), *_SITE, *_PARSER_GLOBALS, *_NAMESPACES)) - known.BUILTINS
_REUSABLE = frozenset((*_PARSER_GLOBALS, *_NAMESPACES)) | known.REUSABLE_BUILTINS
_OPERATIONS = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Slice, ast.Starred, ast.UnaryOp)
#: Strings end up in generated C, so a name must hold no call, and a message no closing quote.
_NAME = re.compile(r"[\w .,:/+<>=-]*", re.ASCII)
_MESSAGE = re.compile(r"(?!.*(\*/|/\*))[\w .,:;!%/+*<>=&|()\[\]{}'-]*", re.ASCII)
_LIMITS = ("feature.", "max_", "supports_")
_MAX_QUOTE = 60


def check_permitted(source: str, name: str = "<text>", line_shift: int = 0) -> None:
    """Raise `NeedsTrust` at the first construct in a bare module that is not on the allow-list.

    If the module also has a typo, raise `Misspelt` instead, since trust would not make it run.
    """
    tree = parse(source, name)
    if line_shift:
        ast.increment_lineno(tree, line_shift)
    try:
        _AllowListChecker(name, tree).source(tree)
    except NeedsTrust:
        check_spelling(tree, name)
        raise


class _AllowListChecker:
    def __init__(self, name: str, tree: ast.Module) -> None:
        self.name = name
        classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
        members = [statement for node in classes for statement in node.body]
        functions = [node for node in members if isinstance(node, ast.FunctionDef)]
        self.members = {node.name for node in functions}
        self.members.update(*(bound_names(s) for s in members if isinstance(s, ast.Assign)))
        self.kernels = {node.name for node in functions if _is_exported_kernel(node)}
        self.module_names = _names_of_module(tree, classes[0].name) if classes else set()
        #: The names through which a function of the module can be reached.
        self.reaching = Scope((*self.members, *(node.name for node in classes)))
        self.kernel: ast.FunctionDef | None = None

    def refuse(self, node: ast.AST, what: str) -> NoReturn:
        raise NeedsTrust(f"{self.name}:{getattr(node, 'lineno', 1)}: the module {what}")

    def not_listed(self, node: ast.AST) -> NoReturn:
        quoted = ast.unparse(node).partition("\n")[0][:_MAX_QUOTE]
        self.refuse(node, f"has `{quoted}`, which is not known to be safe and would run as Python")

    # Statements

    def source(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            names = [getattr(node, field, None) for field in ("id", "attr", "name", "arg")]
            for dunder in (name for name in names if str(name).startswith("__")):
                self.refuse(node, f"uses the name {dunder}, which may expose Python's internals")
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
            self.kernel = None
            if isinstance(statement, ast.FunctionDef) and _is_kernel(statement):
                self.kernel = statement
            self.statement(statement, Scope())

    def decorated(self, node: ast.ClassDef | ast.FunctionDef, *choices: str) -> None:
        if len(node.decorator_list) != 1 or decorator(node) not in choices:
            self.refuse(node, f"has {node.name}, which needs exactly one @{' or @'.join(choices)}")
        if getattr(node, "type_params", None):
            self.not_listed(node)
        if isinstance(call := node.decorator_list[0], ast.Call):
            flags = [option.value for option in call.keywords if option.arg]
            plain = all(ast.unparse(flag) in ("True", "False") for flag in flags)
            if call.args or len(flags) < len(call.keywords) or not plain:
                self.not_listed(call)

    def function(self, node: ast.FunctionDef, scope: Scope) -> None:
        self.decorated(node, "R.function", "T.prim_func")
        if _is_kernel(node) and node is not self.kernel:
            self.refuse(node, f"defines the prim_func {node.name} inside another function")
        if node.name.startswith(known.REGISTERED):
            self.refuse(node, f"defines {node.name}, which could replace one of TVM's functions")
        if node.args.vararg:  # The parser never binds it.
            self.not_listed(node.args.vararg)
        parameters = self.parameters(node, node.args)
        for annotation in (*(param.annotation for param in node.args.args), node.returns):
            if annotation:
                self.expression(annotation, scope, is_annotation=True)
        self.block(node.body, scope | parameters)

    def parameters(self, owner: ast.AST, node: ast.arguments) -> Scope:
        if node.defaults or node.kwonlyargs or node.posonlyargs or node.kwarg:
            self.not_listed(owner)
        return Scope(param.arg for param in (*node.args, node.vararg) if param)

    def block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            # Only these names are ever looked up, and copying every name would be quadratic.
            bound = self.statement(statement, scope)
            scope |= bound & _RESERVED | bound & self.reaching

    def statement(self, node: ast.stmt, scope: Scope) -> Scope:
        """Check a statement, and return the names that it is certain to bind for later ones."""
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
                what = "another function, which could compile to a call into the C library"
                self.refuse(node, f"has a prim_func, {self.kernel.name}, that uses {what}")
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
                # A type object keeps its strings, so a variable could read them back.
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
        if any(option.arg is None for option in node.keywords):
            self.not_listed(node)
        arguments = [*node.args, *(option.value for option in node.keywords)]
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in known.METHODS
        if _is_global(path, scope):
            if path not in known.CALLS and not known.SCALAR_TYPE.fullmatch(path):
                self.refuse(node, f"calls {path}, which is not known to be safe")
            self.named_entities(node, path, scope)
        elif is_method and isinstance(node.func, ast.Attribute):
            self.expression(node.func.value, scope)
        elif ast.unparse(node).lower() in ("float('inf')", "float('-inf')", "float('nan')"):
            return
        else:
            for part in (node.func, *arguments):
                self.expression(part, scope)
            return
        shape = argument(node, *known.EVALUATED[path]) if path in known.EVALUATED else None
        for arg in arguments:
            is_free_text = arg is shape or path in known.WITH_MESSAGES
            self.argument(arg, scope, _MESSAGE if is_free_text else _NAME)

    def argument(self, node: ast.expr, scope: Scope, strings: re.Pattern[str]) -> None:
        """Check an argument of a listed call: the only place for a string, dict, type or lambda."""
        match node:
            case ast.Constant(str(text)):
                if not strings.fullmatch(text):
                    self.refuse(node, f"has the string {text[:_MAX_QUOTE]!r}, which may be code")
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self.argument(part, scope, strings)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self.attribute(key or node, value)
                    self.argument(key or node, scope, _NAME)
                    self.argument(value, scope, _NAME)
            case ast.Attribute(owner, "dtype") if not _is_global(dotted(node), scope):
                self.expression(owner, scope)  # A dtype is a string, so it is allowed only here.
            case ast.Lambda(parameters, body):
                self.expression(body, scope | self.parameters(node, parameters))
            case _:
                self.expression(node, scope, is_annotation=True)

    def named_entities(self, node: ast.Call, path: str, scope: Scope) -> None:
        """Check the strings that TVM would evaluate, look up or hand to another tool."""
        by_place = (*known.PACKED_CALLS, *known.EVALUATED, "T.attr", "R.Callable")
        if path in by_place and any(isinstance(arg, ast.Starred) for arg in node.args):
            self.not_listed(node)
        if path in known.FUNCTION_CALLS and not dotted(argument(node, 0, "gvar", "func")):
            self.not_listed(node)
        if path in known.EVALUATED and (shape := argument(node, *known.EVALUATED[path])):
            for part in ast.walk(shape):
                self.extent(part, scope)
        if path in known.PACKED_CALLS:
            named = argument(node, 0, "func", "global_symbol")
            if string(named) not in known.PACKED | self.kernels and not self.is_member(named):
                quoted = ast.unparse(named or node)[:_MAX_QUOTE]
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
        if inner is None or any(dotted(part).startswith("__") for part in ast.walk(inner)):
            self.refuse(node, f"has {text[:_MAX_QUOTE]!r} in a shape, which TVM runs as Python")
        for part in ast.walk(inner):
            ast.copy_location(part, node)
        self.expression(inner, scope)

    def attribute(self, key: ast.expr, value: ast.expr | None) -> None:
        name = string(key) or ""
        symbol = string(value) or ""
        if not known.ATTRIBUTE.fullmatch(name) and name not in known.TARGET_OPTIONS:
            quoted = ast.unparse(key)[:_MAX_QUOTE]
            self.refuse(key, f"sets the attribute {quoted}, which may import foreign code")
        if name == "global_symbol" and (
            not symbol.isidentifier() or symbol.startswith(known.REGISTERED)
        ):
            self.refuse(key, "sets a global_symbol that could replace one of TVM's functions")

    def scoped_attributes(self, node: ast.Call) -> None:
        keys = [key for table in nodes_in(ast.Dict, node) for key in table.keys]
        if named := argument(node, 1, "attr_key"):
            keys = [named]
        for key in keys or [None]:
            if not known.SCOPED_ATTRIBUTE.fullmatch(string(key) or ""):
                quoted = ast.unparse(key or node)[:_MAX_QUOTE]
                self.refuse(node, f"sets the attribute {quoted}, which may import foreign code")

    def target_options(self, node: ast.Call) -> None:
        for part in ast.walk(node):
            options = re.findall(r"(?:^|\s)-+([^\s=]*)", string(part) or "")
            if isinstance(part, ast.Dict):
                options = [string(key) or "" for key in part.keys]
            for option in options:
                if option not in known.TARGET_OPTIONS and not option.startswith(_LIMITS):
                    self.refuse(node, f"sets the target option {option!r}, which is not allowed")


def _is_global(path: str, scope: Scope) -> bool:
    root, dot, _ = path.partition(".")
    return bool(dot) and root in _NAMESPACES and root not in scope


def _is_kernel(node: ast.FunctionDef) -> bool:
    return decorator(node) == "T.prim_func"


def _is_exported_kernel(node: ast.FunctionDef) -> bool:
    """Return whether the VM finds this kernel by name, ahead of any function of the runtime."""
    is_private = _is_kernel(node) and keyword(node.decorator_list[-1], "private")
    return _is_kernel(node) and not is_private and global_symbols(node) <= {node.name}


def _names_of_module(tree: ast.Module, class_name: str) -> set[str]:
    """Return the class's name and its aliases, such as `cls`, unless they are ever rebound."""
    assignments = nodes_in(ast.Assign, tree)
    aliases = {node.targets[0] for node in assignments if dotted(node.value) == class_name}
    others = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                if node not in aliases:
                    others.add(name)
    names = {class_name, *map(dotted, aliases)} - others - _RESERVED - known.BUILTINS
    return names if class_name in names else set()
