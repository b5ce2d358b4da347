"""What the viewer shows about one node: its type, its value and its place in the text."""

import re
import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kit import limits
from kit.draw.labels import shorten
from kit.draw.parts import Box, Vertex
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.printer import Listing
from kit.semantics.budget import cancellable
from kit.semantics.inputs import GivenInputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.values import Value, describe
from kit.ui.tasks import Task, TaskSlot

_LINE_CONTEXT = 60
_LONGEST_MARK = 160
_STILL_RUNNING = "still computing the values…"


def format_value(value: Value) -> str:
    """Put each row on its own line, without NumPy's padding, which a narrow pane cannot fit."""
    return re.sub(r"(?<=[\[ ]) +| +(?=[,\]])", "", describe(value)).replace("], [", "],\n[")


class Inspection:
    """Inspects a program in any format. Values are known only if it has a translation.

    The reference starts at the first request for a value. If it takes longer than a click may wait,
    it continues in the background and then calls `refresh`.
    """

    def __init__(
        self,
        subject: Subject,
        inputs: GivenInputs | None,
        input_set: int,
        tasks: TaskSlot,
        refresh: Callable[[], object],
    ) -> None:
        self._subject, self._inputs, self._input_set = subject, inputs, input_set
        self._tasks, self._refresh = tasks, refresh
        self._is_late = False
        #: Each translated variable and its type, by vertex key. None until translation has ended.
        self._variables: dict[str, tuple[n.Var, str]] | None = None
        self._first_values: dict[n.Node, str] = {}
        self._counts: Counter[n.Node] = Counter()
        self._evaluation: Evaluation | None = None
        self._error: Exception | None = None

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        """Return the part's facts, and its line of text if that is known."""
        self._wait()
        facts = [("type", part.type)] if isinstance(part, Vertex) and part.type else []
        if self._variables is None:
            facts.append(("value", str(self._error or _STILL_RUNNING)))
        elif part.key in self._variables:
            var, type_ = self._variables[part.key]
            facts = [("type", type_), self._value(var)]
        if not (number := self._subject.source_line(part.key)):
            return {"facts": facts}
        line = shorten(self.around(part)[1].strip(), _LONGEST_MARK)
        return {"facts": facts, "line": {"number": number, "parts": ["", line, ""]}}

    def around(self, part: Vertex | Box | None) -> list[str]:
        """Split the program's text into what precedes this part, the part, and what follows."""
        lines = self._subject.astext().splitlines(keepends=True)
        end = (part and self._subject.source_line(part.key)) or 0
        start = max(end - 1, 0)
        return ["".join(piece) for piece in (lines[:start], lines[start:end], lines[end:])]

    def nodes_at(self, offset: int) -> list[n.Node]:
        """Return the nodes that contain this offset in the text, innermost first."""
        return []

    def is_skipped(self, node: n.Node) -> bool:
        """Return whether the reference is known to have finished without evaluating the node."""
        return False

    @cached_property
    def _task(self) -> Task:
        self._deadline = time.monotonic() + limits.CLICK_SECONDS
        return self._tasks.start(self._evaluate, lambda: self._is_late and self._refresh())

    def _wait(self) -> None:
        self._is_late |= not self._task.done.wait(max(self._deadline - time.monotonic(), 0))

    def _evaluate(self, task: Task) -> None:
        try:
            with cancellable(task.check_cancel):  # Choosing seeded inputs runs the reference too.
                sets = self._subject.inputs(self._inputs)
                inputs = sets[self._input_set] if sets else {}
                if not (sets and (program := self._subject.reading_at(inputs))):
                    self._variables = {}
                    return
                self._variables = {
                    key: (var, str(program.types[var]))
                    for key, var in self._subject.translation_variables(inputs).items()
                    if var in program.types
                }
                self._evaluation = evaluate(program, inputs, self._observe)
        except Exception as error:
            self._error = error
            if not isinstance(error, InputError):
                raise

    def _observe(self, node: n.Node, value: Value) -> None:
        if node not in self._first_values:  # Format it now, since a ref's content may change later.
            self._first_values[node] = format_value(value)
        self._counts[node] += 1

    def _value(self, node: n.Node) -> tuple[str, str]:
        caption = f"value on input set {self._input_set + 1}"
        if (value := self._first_values.get(node)) and not self._error:
            count = self._counts[node]
            of_many = f" (first of {count}{'' if self._evaluation else ' so far'})"
            return caption + of_many * (count > 1), value
        if not self._evaluation:
            return caption, str(self._error or _STILL_RUNNING)
        undefined = self._evaluation.undefined
        return caption, f"the run is undefined: {undefined}" if undefined else "did not run"


class RelayInspection(Inspection):
    """Inspects a program in the kit's own IR, where every node has a type and a range of text."""

    _subject: Program

    @cached_property
    def _listing(self) -> Listing:
        return self._subject.listing(show_meta_data=False)

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        if not part.node:
            return {}
        self._wait()
        node = self._evaluated_part(part.node)
        before, own, after = self.around(part)
        own, more, _ = own.partition("\n")
        left = before.rpartition("\n")[2].lstrip()
        parts = [
            shorten(left[::-1], _LINE_CONTEXT)[::-1],
            shorten(own, _LONGEST_MARK),
            "" if more else shorten(after.partition("\n")[0], _LINE_CONTEXT),
        ]
        facts = [("type", str(self._subject.types[node])), self._value(node)]
        return {"facts": facts, "line": {"number": before.count("\n") + 1, "parts": parts}}

    def around(self, part: Vertex | Box | None) -> list[str]:
        text = self._listing.text
        start, end = self._listing.ranges[part.node] if part and part.node else (0, 0)
        return [text[:start], text[start:end], text[end:]]

    def nodes_at(self, offset: int) -> list[n.Node]:
        ranges = self._listing.ranges
        around = [node for node, (start, end) in ranges.items() if start <= offset < end]
        around.sort(key=lambda node: ranges[node][1] - ranges[node][0])
        # The graph draws a variable and its uses as the value that is bound to it.
        values = {node.var: node.value for node in ranges if isinstance(node, n.Binding)}
        defining = (node.var if isinstance(node, n.Local) else node for node in around)
        return [values.get(node, node) if isinstance(node, n.Var) else node for node in defining]

    def is_skipped(self, node: n.Node) -> bool:
        self._wait()
        if self._error:
            raise self._error
        return bool(self._evaluation) and self._evaluated_part(node) not in self._first_values

    def _evaluated_part(self, node: n.Node) -> n.Node:
        """Return the body of a match arm or a global function, which have no value of their own."""
        is_global = node in self._subject.module.functions.values()
        if isinstance(node, n.Arm) or (isinstance(node, n.Function) and is_global):
            return node.body
        return node
