"""What there is to say about one node: its type, its value and its place in the text."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from kit.draw.labels import shorten
from kit.draw.parts import Box, Vertex
from kit.errors import InputError
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.printer import Listing
from kit.semantics.inputs import GivenInputs, input_sets_for
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Value, describe
from kit.ui.errand import Errand

_LINE_CONTEXT = 60
_LONGEST_MARK = 160
_STILL_RUNNING = "the reference is still running…"


def described(value: Value) -> str:
    """NumPy pads numbers into columns, which a narrow pane cannot keep; a row gets a line."""
    return re.sub(r"(?<=[\[ ]) +| +(?=[,\]])", "", describe(value)).replace("], [", "],\n[")


@dataclass
class _Trace:
    """What a run has shown so far."""

    first_values: dict[n.Node, str] = field(default_factory=dict)
    counts: Counter[n.Node] = field(default_factory=Counter)

    def observe(self, node: n.Node, value: Value) -> None:
        if node not in self.first_values:
            # Described at once, since a ref's content changes later.
            self.first_values[node] = described(value)
        self.counts[node] += 1

    def fill(self, program: TypedProgram, given: GivenInputs | None, input_set: int) -> Evaluation:
        return evaluate(program, input_sets_for(program, given)[input_set], self.observe)


class Inspection:
    """Prints and evaluates the program only when first asked.

    A long run goes on in the background, and then calls `finished`.
    """

    def __init__(
        self,
        program: TypedProgram,
        inputs: GivenInputs | None = None,
        input_set: int = 0,
        finished: Callable[[], object] = lambda: None,
    ) -> None:
        self._program = program
        self._inputs = inputs
        self._input_set = input_set
        self._finished = finished
        self._globals = set(program.module.functions.values())
        self._trace = _Trace()

    @cached_property
    def listing(self) -> Listing:
        return self._program.listing(show_meta_data=False)

    @cached_property
    def _run(self) -> Errand[Evaluation]:
        work = partial(self._trace.fill, self._program, self._inputs, self._input_set)
        return Errand(work, self._finished)

    def ran(self, node: n.Node) -> bool:
        """Whether the reference evaluates the node on its input set, or still may."""
        return not self._run.result() or self._evaluated_part(node) in self._trace.first_values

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
        caption = f"value on input set {self._input_set + 1}"
        try:
            evaluation = self._run.result()
        except InputError as error:
            return caption, str(error)
        part = self._evaluated_part(node)
        if value := self._trace.first_values.get(part):
            count = self._trace.counts[part]
            of_many = f" (first of {count}{'' if evaluation else ' so far'})"
            return caption + of_many * (count > 1), value
        if not evaluation:
            return caption, _STILL_RUNNING
        undefined = evaluation.undefined
        return caption, f"the run is undefined: {undefined}" if undefined else "did not run"

    def _evaluated_part(self, node: n.Node) -> n.Node:
        """An arm or a global function has no value of its own: its body's stands for it."""
        if isinstance(node, n.Arm) or (isinstance(node, n.Function) and node in self._globals):
            return node.body
        return node


class SourceInspection:
    """Likewise of someone else's text. A value is known only if the reference can read it."""

    def __init__(
        self,
        subject: Subject,
        inputs: GivenInputs | None,
        input_set: int,
        finished: Callable[[], object] = lambda: None,
    ) -> None:
        self._subject = subject
        self._inputs = inputs
        self._input_set = input_set
        self._finished = finished

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        found: dict[str, Any] = {"facts": self._facts(part)}
        if number := self._subject.source_line(part.key):
            line = shorten(self.around(part)[1].strip(), _LONGEST_MARK)
            found["line"] = {"number": number, "parts": ["", line, ""]}
        return found

    def around(self, part: Vertex | Box | None) -> list[str]:
        lines = self._subject.astext().splitlines(keepends=True)
        end = (part and self._subject.source_line(part.key)) or 0
        start = max(end - 1, 0)
        return ["".join(each) for each in (lines[:start], lines[start:end], lines[end:])]

    def _facts(self, part: Vertex | Box) -> list[tuple[str, str]]:
        stated = [("type", part.type)] if isinstance(part, Vertex) and part.type else []
        try:
            variables = self._variables.result()
        except InputError as error:
            return [*stated, ("value", str(error))]
        if variables is None:
            return [*stated, ("value", _STILL_RUNNING)]
        if part.key not in variables:
            return stated
        inspection, var = variables[part.key]
        return inspection.facts(var)

    @cached_property
    def _variables(self) -> Errand[dict[str, tuple[Inspection, n.Var]]]:
        """Even to seed inputs is to run the reference."""
        work = partial(_variables, self._subject, self._inputs, self._input_set, self._finished)
        return Errand(work, self._finished)


def _variables(
    module: Subject, given: GivenInputs | None, input_set: int, finished: Callable[[], object]
) -> dict[str, tuple[Inspection, n.Var]]:
    """By the key of their vertex."""
    if not (sets := module.inputs(given)):
        return {}
    inputs = sets[input_set]
    if not (reading := module.reading_at(inputs)):
        return {}
    # The other sets may have other extents, and so other readings.
    inspection = Inspection(reading, [inputs] * len(sets), input_set, finished)
    variables = module.reading_variables(inputs).items()
    return {key: (inspection, var) for key, var in variables if var in reading.types}
