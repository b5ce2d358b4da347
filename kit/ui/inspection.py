"""What there is to say about one node: its type, its value and its place in the text."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

from kit.draw.labels import shorten
from kit.draw.parts import Box, Vertex
from kit.given import GivenModule, Place
from kit.ir import nodes as n
from kit.ir.printer import Listing
from kit.semantics.inputs import GivenInputs, input_sets_for
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Value, describe
from kit.subject import Subject

_LINE_CONTEXT = 60
_LONGEST_MARK = 160


def described(value: Value) -> str:
    """NumPy pads numbers into columns, which a narrow pane cannot keep; a row gets a line."""
    return re.sub(r"(?<=[\[ ]) +| +(?=[,\]])", "", describe(value)).replace("], [", "],\n[")


class Inspection:
    """Prints and evaluates the program only when first asked."""

    def __init__(
        self, program: TypedProgram, inputs: GivenInputs | None = None, input_set: int = 0
    ) -> None:
        self._program = program
        self._inputs = inputs
        self._input_set = input_set

    @cached_property
    def listing(self) -> Listing:
        return self._program.listing(show_meta_data=False)

    @cached_property
    def _trace(self) -> tuple[dict[n.Node, Any], Counter[n.Node], str | None]:
        first_values: dict[n.Node, Any] = {}
        counts: Counter[n.Node] = Counter()

        def observe(node: n.Node, value: Any) -> None:
            if node not in first_values:
                # Described at once, since a ref's content changes later.
                first_values[node] = described(value)
            counts[node] += 1

        inputs = input_sets_for(self._program, self._inputs)[self._input_set]
        evaluation = evaluate(self._program, inputs, observe)
        return first_values, counts, evaluation.undefined

    def ran(self, node: n.Node) -> bool:
        """Whether the reference evaluates the node on its input set."""
        return self._evaluated_part(node) in self._trace[0]

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        return {"facts": self.facts(part.node), "line": self.line(part.node)} if part.node else {}

    def around(self, part: Vertex | Box | None) -> list[str]:
        """The text before, of and after a part of the picture."""
        return self.split_text(part.node if part else None)

    def facts(self, node: n.Node) -> list[tuple[str, str]]:
        return [("type", str(self._program.types[self._evaluated_part(node)])), self._value(node)]

    def line(self, node: n.Node) -> dict[str, Any]:
        """The node's first line: its number, and the text before, of and after the node."""
        before, own, after = self.split_text(node)
        own, more, _ = own.partition("\n")
        left = before.rpartition("\n")[2].lstrip()
        parts = [
            shorten(left[::-1], _LINE_CONTEXT)[::-1],
            shorten(own, _LONGEST_MARK),
            "" if more else shorten(after.partition("\n")[0], _LINE_CONTEXT),
        ]
        return {"number": before.count("\n") + 1, "parts": parts}

    def split_text(self, node: n.Node | None) -> list[str]:
        text = self.listing.text
        start, end = self.listing.ranges[node] if node else (0, 0)
        return [text[:start], text[start:end], text[end:]]

    def nodes_at(self, offset: int) -> list[n.Node]:
        """The nodes around a place in the text, innermost first. A use gives its variable."""
        ranges = self.listing.ranges
        around = [node for node, (start, end) in ranges.items() if start <= offset < end]
        around.sort(key=lambda node: ranges[node][1] - ranges[node][0])
        values = {each.var: each.value for each in ranges if isinstance(each, n.Binding)}
        defining = (node.var if isinstance(node, n.Local) else node for node in around)
        return [values.get(node, node) if isinstance(node, n.Var) else node for node in defining]

    def _value(self, node: n.Node) -> tuple[str, str]:
        first_values, counts, undefined = self._trace
        part = self._evaluated_part(node)
        caption = f"value on input set {self._input_set + 1}"
        if part not in first_values:
            reason = f"the run is undefined: {undefined}" if undefined else "did not run"
            return caption, reason
        if counts[part] > 1:
            return f"{caption} (first of {counts[part]})", first_values[part]
        return caption, first_values[part]

    def _evaluated_part(self, node: n.Node) -> n.Node:
        """An arm or a global function has no value of its own: its body's stands for it."""
        is_global = node in self._program.module.functions.values()
        if isinstance(node, n.Arm) or (isinstance(node, n.Function) and is_global):
            return node.body
        return node


class SourceInspection:
    """Likewise of someone else's text. A value is known only if the reference can read it."""

    def __init__(self, subject: Subject, inputs: GivenInputs | None, input_set: int) -> None:
        self._subject = subject
        self._inputs = inputs
        self._input_set = input_set

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if part.key in self._variables:
            inspection, var = self._variables[part.key]
            found["facts"] = inspection.facts(var)
        elif isinstance(part, Vertex) and part.type:
            found["facts"] = [("type", part.type)]
        if number := Place.line_of(part.key):
            line = shorten(self.around(part)[1].strip(), _LONGEST_MARK)
            found["line"] = {"number": number, "parts": ["", line, ""]}
        return found

    def around(self, part: Vertex | Box | None) -> list[str]:
        lines = self._subject.astext().splitlines(keepends=True)
        end = (part and Place.line_of(part.key)) or 0
        start = max(end - 1, 0)
        return ["".join(each) for each in (lines[:start], lines[start:end], lines[end:])]

    @cached_property
    def _variables(self) -> dict[str, tuple[Inspection, n.Var]]:
        module = self._subject
        if not isinstance(module, GivenModule) or not (sets := module.inputs(self._inputs)):
            return {}
        inputs = sets[self._input_set]
        if not (reading := module.reading_at(inputs)):
            return {}
        # The other sets may have other extents, and so other readings.
        inspection = Inspection(reading, [inputs] * len(sets), self._input_set)
        places = module.places(inputs).items()
        return {place.key: (inspection, var) for var, place in places if var in reading.types}
