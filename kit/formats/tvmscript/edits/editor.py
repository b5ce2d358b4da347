"""The facts that edits need about a checked module, and the method that applies an edit."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from kit.backends.dialect import Dialect
from kit.formats.relay.edits.recording import Recording
from kit.formats.tvmscript.bindings import assigned, bound_by, statements_in
from kit.formats.tvmscript.edits import dead_code
from kit.formats.tvmscript.edits.dead_code import Name
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import BindingSite, nodes_in, stored_names
from kit.formats.tvmscript.translation.annotations import Annotation
from kit.formats.tvmscript.trees import Changes, changed, expression, rebuilt, with_members
from kit.ir.names import NameSupply
from kit.ir.types import TensorType, Type
from kit.ops.tensor import Array, Tensor
from kit.semantics.inputs import Inputs, sample_array


@dataclass(frozen=True, eq=False)
class EditedModule:
    """The result of an edit, which may be ill-typed."""

    tree: ast.Module
    #: This may include inputs that the entry no longer takes.
    inputs: Inputs
    constants: tuple[Array, ...]
    #: Whether the reference must confirm that the module's behaviour is still defined.
    needs_oracle: bool = False

    @property
    def functions(self) -> list[ast.FunctionDef]:
        classes = (node for node in self.tree.body if isinstance(node, ast.ClassDef))
        return [node for node in next(classes).body if isinstance(node, ast.FunctionDef)]


class ModuleEditor:
    """Edits one module. `recording` is the run of its translation, if it has one."""

    def __init__(
        self, module: TvmScriptModule, inputs: Inputs, recording: Recording | None
    ) -> None:
        self.module, self.inputs, self.recording = module, inputs, recording
        self.syntax = module.syntax
        self.entry = self.syntax.entry(module.entry)
        self.edit = EditedModule(self.syntax.tree, inputs, module.constants)
        self.types: Mapping[BindingSite, Type] = module.variable_types(inputs)
        #: The statements of the Relax functions, each with the name of the innermost function.
        self.owners: dict[ast.stmt, str] = {}
        for function in nodes_in(ast.FunctionDef, *self.syntax.functions.values()):
            self.owners |= dict.fromkeys(statements_in(function.body), function.name)

    @cached_property
    def unused(self) -> list[Name]:
        return dead_code.unused(self.edit.functions, self.syntax.functions, self.entry.name)

    @cached_property
    def unannotated(self) -> Changes:
        """Changes that drop the annotations which would reject a change to a tensor's type."""
        changes: dict[ast.AST, ast.AST] = {
            node: ast.copy_location(ast.Assign([node.target], node.value), node)
            for node in self.owners
            if isinstance(node, ast.AnnAssign) and node.value
        }
        if self.entry.name in self.syntax.functions:
            changes[self.entry] = changed(self.entry, returns=None)
        return changes

    def site(self, statement: ast.stmt) -> BindingSite | None:
        names = bound_by(statement)
        if len(names) != 1:
            return None
        return BindingSite(self.owners[statement], names[0], statement.lineno)

    def value(self, site: BindingSite | None, stated: Annotation | None = None) -> Array | None:
        """Return the value for an input that replaces this variable, or None if no input can."""
        if site is None:
            return None
        type_ = self.types.get(site) or (stated and stated.type_or_none({}))
        if not isinstance(type_, TensorType):
            return None
        if isinstance(recorded := self._values.get(site), Tensor) and recorded.type == type_:
            return recorded.data
        return sample_array(type_, site.line, positive=True)

    def as_inputs(self, statements: Collection[ast.stmt]) -> tuple[Changes, Inputs]:
        """Replace these bindings of the entry with inputs of the same names, where possible."""
        changes: dict[ast.AST, ast.AST | list[ast.AST]] = {}
        inputs = {}
        supply = NameSupply(self._times_bound)
        for statement in statements:
            site = self.site(statement)
            if site is None or (array := self.value(site)) is None:
                continue
            if self._times_bound[site.name] == 1:
                changes[statement], inputs[site.name] = [], array
            else:
                inputs[name := supply.fresh(site.name)] = array
                changes[statement] = ast.parse(f"{site.name} = {name}").body[0]
        return changes, inputs

    def edited(
        self, changes: Changes, added: Inputs | None = None, keep: Collection[Name] | None = None
    ) -> EditedModule:
        """Replace nodes, add inputs, and remove the dead code that is not named in `keep`."""
        added = added or {}
        keep = self.unused if keep is None else keep
        touched = {self._globals[node] for node in changes if node in self._globals}
        functions: dict[ast.stmt, ast.FunctionDef] = {}
        for old in self.edit.functions:
            new = old
            if old in touched:
                new = rebuilt(ast.Module([old], []), changes).body[0]  # type: ignore[assignment]
            if old is self.entry and added:
                params = [parameter(name, array) for name, array in added.items()]
                new = changed(new, args=changed(new.args, args=[*new.args.args, *params]))
            if old.name in self.syntax.functions:
                new = dead_code.pruned(new, keep, old is self.entry)
            functions[old] = new
        roots = [self.entry.name, *(owner for owner, name in keep if not name)]
        reached = dead_code.reached(list(functions.values()), roots)
        members = [functions.get(member, member) for member in self.syntax.module.body]
        kept = [m for m in members if not isinstance(m, ast.FunctionDef) or m.name in reached]
        tree, inputs = with_members(self.syntax, kept), self.inputs | added
        return EditedModule(tree, inputs, self.module.constants, has_integers(added.values()))

    def with_value(self, statement: ast.stmt, value: ast.expr) -> ast.stmt:
        """Replace a binding's value, and drop its annotation, since the type may change."""
        if parts := assigned(statement):
            return ast.copy_location(ast.Assign([parts[0]], value), statement)
        return changed(statement, value=value)

    @cached_property
    def _globals(self) -> dict[ast.AST, ast.FunctionDef]:
        return {node: function for function in self.edit.functions for node in ast.walk(function)}

    @cached_property
    def _times_bound(self) -> Counter[str]:
        params = [param.arg for param in nodes_in(ast.arg, self.entry)]
        return Counter([*stored_names(self.entry), *params])

    @cached_property
    def _values(self) -> dict[BindingSite, object]:
        values = self.recording.values if self.recording else {}
        sites = self.module.sites(self.inputs)
        return {site: values[var] for var, site in sites.items() if var in values}


def has_integers(arrays: Iterable[Array]) -> bool:
    """Detect integers. They may be indices, counts or divisors, so not every value is safe."""
    return any(array.dtype.kind in "iu" for array in arrays)


def parameter(name: str, array: Array) -> ast.arg:
    annotation = Dialect().annotation(TensorType(array.shape, array.dtype.name))
    return ast.arg(name, expression(annotation))
