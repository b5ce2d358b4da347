"""What the code around a program says of how it was built and run. None of it is run."""

import ast
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.forms import Form
from kit.intake.literals import Literals, driver_nodes
from kit.ir.names import identifier
from kit.subject import Subject
from kit.tvmscript.syntax import argument, callee, dotted, keyword, string

_PASS = re.compile(r"(?:tvm\.)?(?:(?:relax|relay|rx)\.)?transform\.([A-Z]\w+)")
_NOT_PASSES = ("PassContext", "Sequential", "PassInfo", "PrintIR")
_EXECUTORS = {"debug": "interpreter", "graph": "graph", "vm": "vm", "aot": "aot"}
_DEVICES = ("cuda", "opencl", "metal", "webgpu", "c")
#: How scripts name the array for a parameter `x`.
_ARRAY_NAMES = ("{}", "{}_np", "np_{}", "{}_data", "{}_val", "{}_value", "{}_in", "{}_input")


@dataclass(frozen=True)
class Suggestion:
    """How the reporter seems to have built it. It is offered, and never applied unasked."""

    passes: tuple[str, ...] = ()
    opt_level: int | None = None
    pipeline: str | None = None
    vm_mode: str | None = None
    target: str | None = None

    def __bool__(self) -> bool:
        return bool(self._given())

    def options(self) -> dict[str, Any]:
        """As keywords for `kit.run`."""
        return {"targets" if name == "target" else name: v for name, v in self._given().items()}

    def __str__(self) -> str:
        """As options of the command."""
        given = self._given() | ({"passes": ",".join(self.passes)} if self.passes else {})
        pairs = ((f"--{name.replace('_', '-')}", str(value)) for name, value in given.items())
        return shlex.join(word for pair in pairs for word in pair)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}


class Driver:
    def __init__(self, tree: ast.Module) -> None:
        self.literals = Literals(tree)
        self.nodes = list(driver_nodes(tree))
        found = (node for node in self.nodes if isinstance(node, ast.Call))
        # By where they end, so that in `B()(A()(mod))`, A is applied first.
        self.calls = sorted(found, key=lambda call: (call.end_lineno, call.end_col_offset))

    def suggestion(self, subject: Subject, notes: list[str]) -> Suggestion:
        suggestion = Suggestion(tuple(self._passes(notes)))
        if subject.form is Form.RELAY or self._executor():
            levels = [each for each in self._keywords("opt_level") if each in range(5)]
            target = self._executor()
            return replace(suggestion, opt_level=max(levels, default=None), target=target)
        kinds = [str(each).partition(" ")[0] for each in self._targets()]
        return replace(
            suggestion,
            pipeline=self._pipeline(),
            vm_mode="compiled" if "compiled" in self._keywords("exec_mode") else None,
            target=next((kind for kind in kinds if kind in _DEVICES), None),
        )

    def input_sets(self, subject: Subject) -> list[dict[str, Any]]:
        """The arrays that it writes out for the parameters. A set may lack some."""
        names = list(subject.input_types)
        exported = self.literals.get(ast.Name("INPUT_SETS"))
        if isinstance(exported, list) and all(isinstance(each, list) for each in exported):
            return [dict(zip(names, each, strict=False)) for each in exported]
        found: dict[str, Any] = {}
        for name in names:
            spellings = (ast.Name(each.format(name)) for each in _ARRAY_NAMES)
            found[name] = next(filter(_is_array, map(self.literals.get, spellings)), None)
        for call in reversed(self.calls):
            given = self._arguments(call, names)
            found |= {name: array for name, array in given.items() if _is_array(array)}
        return [{name: found[name] for name in names if _is_array(found[name])}]

    def _arguments(self, call: ast.Call, names: list[str]) -> dict[str, Any]:
        """If it is such as `vm["main"](x)`, `evaluate()(x)` or `set_input("x", x)`."""
        function = self.literals.definition(dotted(call.func)) or call.func
        values: list[ast.expr] = call.args
        if isinstance(function, ast.Attribute) and function.attr == "set_input" and values[1:]:
            return {string(values[0]) or "": self.literals.get(values[1])}
        is_evaluation = isinstance(function, ast.Call) and ".evaluate(" in ast.unparse(function)
        if is_evaluation or (isinstance(function, ast.Subscript) and string(function.slice)):
            given = [*zip(names, values, strict=False), *((k.arg, k.value) for k in call.keywords)]
            return {name or "": self.literals.get(value) for name, value in given}
        return {}

    def _passes(self, notes: list[str]) -> Iterator[str]:
        imported = {
            each.asname or each.name: each.name
            for node in self.nodes
            if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("x.transform")
            for each in node.names
        }
        applied: dict[ast.expr, ast.Call] = {call.func: call for call in self.calls}
        made = [call for call in self.calls if _pass_name(call, imported)]
        order = {call: position for position, call in enumerate(self.calls)}
        for call in sorted(made, key=lambda each: order[applied.get(each) or each]):
            if call.args or call.keywords:
                spelled = ast.unparse(call)[:80]
                notes.append(
                    f"Line {call.lineno} has {spelled}, but passes take no arguments here."
                )
            else:
                yield _pass_name(call, imported)
        for node in self.nodes:
            if isinstance(node, ast.For) and ".transform, " in ast.unparse(node.body[0]):
                listed = self.literals.get(node.iter)
                names = listed if isinstance(listed, list | tuple) else ()
                yield from (each for each in names if str(each).isidentifier())

    def _keywords(self, name: str) -> list[Any]:
        given = filter(None, (keyword(call, name) for call in self.calls))
        values = [self.literals.get(each.value) for each in given]
        return [each for each in values if isinstance(each, str | int)]

    def _executor(self) -> str | None:
        for call in self.calls:
            name = callee(call).removeprefix("tvm.")
            if name.endswith("create_executor"):
                kind = self.literals.get(argument(call, 0, "kind") or ast.Constant("debug"))
                return f"relay-{_EXECUTORS.get(str(kind), 'vm')}"
            if name in ("relay.vm.compile", "relay.backend.vm.compile"):
                return "relay-vm"
            if name in ("relay.build", "relay.build_module.build"):
                return "relay-aot" if "'aot'" in ast.unparse(call) else "relay-graph"
        return None

    def _targets(self) -> Iterator[Any]:
        yield from self._keywords("target")
        for call in self.calls:
            if callee(call).endswith(("Target", ".build", "tvm.compile")):
                target = self.literals.get(argument(call, 0 if "Target" in callee(call) else 1))
                yield target.get("kind") if isinstance(target, dict) else target

    def _pipeline(self) -> str | None:
        named = self._keywords("relax_pipeline")
        for call in self.calls:
            if callee(call).endswith("get_default_pipeline"):
                named.append("target")
            elif callee(call).endswith(".get_pipeline"):
                named.append(self.literals.get(argument(call, 0, "name") or ast.Constant("zero")))
        others = (each for each in named if each not in ("default", "default_build"))
        return next(
            (each for each in others if isinstance(each, str) and each.isidentifier()), None
        )


def with_inputs(subject: Subject, sets: Sequence[Mapping[str, Any]], notes: list[str]) -> Subject:
    """With the reporter's arrays as its own inputs, if they fit. Seeded ones fill any gaps."""
    wanted = {identifier(name): name for name in subject.input_types}
    named = [
        {wanted[identifier(key)]: each[key] for key in each if identifier(key) in wanted}
        for each in sets
    ]
    if not any(named) or subject.input_sets:
        return subject
    missing = [name for name in wanted.values() if any(name not in each for each in named)]
    rest = subject.inputs()[0] if missing else {}
    try:
        checked = subject.inputs([rest | each for each in named])
    except InputError as misfit:
        notes.append(f"The script's arrays do not fit, so seeded inputs are used ({misfit}).")
        return subject
    seeded = f", but for {', '.join(missing)}, seeded" if missing else ""
    notes.append(f"The inputs are the script's own{seeded}.")
    return replace(subject, input_sets=checked)  # type: ignore[type-var]


def _pass_name(call: ast.Call, imported: Mapping[str, str]) -> str:
    found = _PASS.fullmatch(callee(call))
    name = found[1] if found else imported.get(callee(call), "")
    return "" if name in _NOT_PASSES else name


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)
