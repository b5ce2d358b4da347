"""What there is to say about one node: its type, its value and its place in the text."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

from kit.draw.labels import shorten
from kit.ir import nodes as n
from kit.ir.printer import Listing
from kit.semantics.inputs import input_sets_for
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import describe

_LINE_CONTEXT = 60
_LONGEST_MARK = 160


def _unpadded(text: str) -> str:
    """NumPy pads numbers into columns, which a narrow pane cannot keep; a row gets a line."""
    return re.sub(r"(?<=[\[ ]) +| +(?=[,\]])", "", text).replace("], [", "],\n[")


class Inspection:
    """Prints and evaluates the program only when first asked."""

    def __init__(self, program: TypedProgram) -> None:
        self._program = program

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
                first_values[node] = _unpadded(describe(value))
            counts[node] += 1

        evaluation = evaluate(self._program, input_sets_for(self._program)[0], observe)
        return first_values, counts, evaluation.undefined

    def ran(self, node: n.Node) -> bool:
        """Whether the reference evaluates the node on the first input set."""
        return self._evaluated_part(node) in self._trace[0]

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
        if part not in first_values:
            reason = f"the run is undefined: {undefined}" if undefined else "did not run"
            return "value on input set 1", reason
        if counts[part] > 1:
            return f"value on input set 1 (first of {counts[part]})", first_values[part]
        return "value on input set 1", first_values[part]

    def _evaluated_part(self, node: n.Node) -> n.Node:
        """An arm or a global function has no value of its own: its body's stands for it."""
        is_global = node in self._program.module.functions.values()
        if isinstance(node, n.Arm) or (isinstance(node, n.Function) and is_global):
            return node.body
        return node
