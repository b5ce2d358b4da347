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
from kit.semantics.budget import cancellable
from kit.semantics.inputs import GivenInputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.values import Value, describe
from kit.ui.base.highlight import highlight_line
from kit.ui.base.listings import language_of
from kit.ui.base.tasks import Task, TaskSlot
from kit.ui.programs.source import ProgramSource

_LINE_CONTEXT = 60
_LONGEST_MARK = 160
#: A run of the reference waits this long for the next keystroke, with which it would compete.
_TYPING_PAUSE_SECONDS = 0.15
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
        #: Whether requests come from the keyboard, and so must not wait for the reference at all.
        self.is_hurried = False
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
        start, end = self.range_of(part) or (0, 0)
        line = shorten(self.text[start:end].strip(), _LONGEST_MARK)
        return {"facts": facts, "line": self._line(number, "", line, "")}

    @cached_property
    def text(self) -> str:
        return self._subject.astext()

    def range_of(self, part: Vertex | Box) -> tuple[int, int] | None:
        """Return where the part is in `text`, if that is known."""
        if not (number := self._subject.source_line(part.key)):
            return None
        lengths = [len(line) for line in self.text.splitlines(keepends=True)[:number]]
        return sum(lengths[:-1]), sum(lengths)

    def _line(self, number: int, before: str, own: str, after: str) -> dict[str, Any]:
        runs = highlight_line(before + own + after, language_of(self._subject))
        return {"number": number, "runs": runs, "mark": [len(before), len(before + own)]}

    def is_skipped(self, node: n.Node) -> bool:
        """Return whether the reference is known to have finished without evaluating the node."""
        return False

    @cached_property
    def _task(self) -> Task:
        self._deadline = time.monotonic() + limits.CLICK_SECONDS
        return self._tasks.start(self._evaluate, lambda: self._is_late and self._refresh())

    def _wait(self) -> None:
        task = self._task
        patience = 0 if self.is_hurried else max(self._deadline - time.monotonic(), 0)
        self._is_late |= not task.done.wait(patience)

    def _evaluate(self, task: Task) -> None:
        if self.is_hurried and task.stop.wait(_TYPING_PAUSE_SECONDS):
            return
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

    def __init__(self, source: ProgramSource, *arguments: Any) -> None:
        super().__init__(source.program, *arguments)
        self._source = source

    @cached_property
    def text(self) -> str:
        return self._source.document.text

    def about(self, part: Vertex | Box) -> dict[str, Any]:
        if not part.node:
            return {}
        self._wait()
        node = self._evaluated_part(part.node)
        facts = [("type", str(self._subject.types[node])), self._value(node)]
        if not (found := self.range_of(part)):
            return {"facts": facts}
        before, after = self.text[: found[0]], self.text[found[1] :]
        own, more, _ = self.text[found[0] : found[1]].partition("\n")
        left = before.rpartition("\n")[2].lstrip()
        line = self._line(
            before.count("\n") + 1,
            shorten(left[::-1], _LINE_CONTEXT)[::-1],
            shorten(own, _LONGEST_MARK),
            "" if more else shorten(after.partition("\n")[0], _LINE_CONTEXT),
        )
        return {"facts": facts, "line": line}

    def range_of(self, part: Vertex | Box) -> tuple[int, int] | None:
        return self._source.document.ranges.get(part.node) if part.node else None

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
