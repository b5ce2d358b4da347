"""Observing the variables of a TVMScript module's entry."""

import ast
from collections.abc import Sequence

from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import BindingSite, assigned, names_in
from kit.formats.tvmscript.trees import changed, is_output, rebuilt, statements_in
from kit.formats.watching import Watcher, WatchPoint, tensor_count
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.semantics.inputs import Inputs


class ModuleWatcher(Watcher):
    """Gives each variable a second name, since TVMScript may bind the first again."""

    def __init__(self, module: TvmScriptModule, inputs: Inputs) -> None:
        self._module = module
        reading, places = module.reading_at(inputs), module.places(inputs)
        bindings = [x for x in reading.module.walk() if isinstance(x, n.Binding)] if reading else []
        values = {places[each.var]: each.value for each in bindings if each.var in places}
        # Outer bindings come first, so the innermost has the last word.
        self._keys = {node: place.key for place, value in values.items() for node in walk(value)}
        types = module.variable_types(inputs)
        function = module.syntax.functions[module.entry]
        self.points = [
            WatchPoint(place.key, count, values.get(place))
            for statement in statements_in(function.body, branches_too=False)
            for place in self._bound_by(statement)
            if place in types and (count := tensor_count(types[place]))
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
        """The statements with a second binding for each watched variable, and the new names."""
        statements: list[ast.stmt] = []
        added: list[str] = []
        for statement in body:
            if isinstance(statement, ast.With):
                block, inner = self._with_names(statement.body, names)
                if block and is_output(block[-1]):
                    block += ast.parse(f"R.output({', '.join(_outputs(block.pop()) + inner)})").body
                    added += inner
                statements.append(changed(statement, body=block))
                continue
            sites = [site for site in self._bound_by(statement) if site.key in names]
            copies = "\n".join(f"{names[site.key]} = {site.name}" for site in sites)
            statements += [statement, *ast.parse(copies).body]
            added += [names[site.key] for site in sites]
        return statements, added

    def _bound_by(self, statement: ast.stmt) -> list[BindingSite]:
        binder = statement
        while isinstance(binder, ast.If):
            binder = binder.body[-1]
        if not (parts := assigned(binder)):
            return []
        return [BindingSite(self._module.entry, x.id, statement.lineno) for x in names_in(parts[0])]


def _outputs(statement: ast.stmt) -> list[str]:
    return [name.id for name in names_in(statement) if name.id != "R"]
