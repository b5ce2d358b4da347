"""Makes a TVMScript module return the values of its entry function's variables."""

import ast
from collections.abc import Sequence

from kit.formats.tvmscript.bindings import bound_by, is_output, outputs_of, statements_in
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import BindingSite
from kit.formats.tvmscript.trees import changed, rebuilt
from kit.formats.watching import Watcher, WatchPoint, tensor_count
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.semantics.inputs import Inputs


class ModuleWatcher(Watcher):
    """Copies each watched variable to a new name, since TVMScript may rebind the original."""

    def __init__(self, module: TvmScriptModule, inputs: Inputs) -> None:
        self._module = module
        program, sites = module.reading_at(inputs), module.sites(inputs)
        nodes = program.module.walk() if program else ()
        bindings = [node for node in nodes if isinstance(node, n.Binding)]
        values = {sites[node.var]: node.value for node in bindings if node.var in sites}
        # Outer bindings come first, so the innermost binding of a node wins.
        self._keys = {node: site.key for site, value in values.items() for node in walk(value)}
        types = module.variable_types(inputs)
        function = module.syntax.functions[module.entry]
        self.points = [
            WatchPoint(site.key, count, values.get(site))
            for statement in statements_in(function.body, nested=False)
            for site in self._bound_by(statement)
            if site in types and (count := tensor_count(types[site]))
        ]

    def watching(self, points: Sequence[WatchPoint]) -> TvmScriptModule:
        syntax = self._module.syntax
        names = {point.key: f"watched_{number}_" for number, point in enumerate(points)}
        function = syntax.functions[self._module.entry]
        (*body, last), added = self._with_names(function.body, names)
        if isinstance(last, ast.Return) and last.value:
            last = changed(last, value=ast.Tuple([*map(ast.Name, added), last.value]))
        watched = changed(function, body=[*body, last], returns=None)
        return self._module.with_source(ast.unparse(rebuilt(syntax.tree, {function: watched})))

    def key_of(self, node: n.Node) -> str | None:
        return self._keys.get(node)

    def _with_names(
        self, body: list[ast.stmt], names: dict[str, str]
    ) -> tuple[list[ast.stmt], list[str]]:
        """Return the statements with a copy of each watched variable, and the copies' names."""
        statements: list[ast.stmt] = []
        added: list[str] = []
        for statement in body:
            if isinstance(statement, ast.With):
                block, inner = self._with_names(statement.body, names)
                if block and is_output(block[-1]):
                    outputs = [*map(ast.unparse, outputs_of([block.pop()])), *inner]
                    block += ast.parse(f"R.output({', '.join(outputs)})").body
                    added += inner
                statements.append(changed(statement, body=block))
                continue
            sites = [site for site in self._bound_by(statement) if site.key in names]
            copies = "\n".join(f"{names[site.key]} = {site.name}" for site in sites)
            statements += [statement, *ast.parse(copies).body]
            added += [names[site.key] for site in sites]
        return statements, added

    def _bound_by(self, statement: ast.stmt) -> list[BindingSite]:
        names = [] if isinstance(statement, ast.FunctionDef) else bound_by(statement)
        return [BindingSite(self._module.entry, name, statement.lineno) for name in names]
