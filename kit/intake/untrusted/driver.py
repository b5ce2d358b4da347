"""The driver of an untrusted report, which comes from interpreting its code."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kit.backends.build import Build
from kit.formats.common.found import FoundProgram
from kit.formats.common.literals import driver_nodes
from kit.formats.common.paste import Paste
from kit.formats.common.python import callee
from kit.formats.common.static_values import NotUnderstood
from kit.formats.subject import Subject
from kit.intake.untrusted.interpreter import ScriptInterpreter
from kit.intake.untrusted.stand_ins import Compute, inputs_for
from kit.intake.untrusted.tvm_functions import Tvm
from kit.ops.tensor import Array
from kit.runner.account import Account, Experiment, ScriptCall
from kit.runner.case import Case
from kit.runner.driver import PLAIN, Driver
from kit.runner.runner import Runner
from kit.runner.targets import target_of
from kit.semantics.input_files import ARRAY_NAMES
from kit.semantics.inputs import Inputs
from kit.semantics.reasons import Reason, ReasonKind
from kit.workers.environment import Environment

HOW_TO_TRUST = "To run the report's Python, pass --trust (in Python, trust=True)"


@dataclass(frozen=True)
class StaticDriver(Driver):
    read: Account
    #: Interprets the code again, on other results. It is None if the code checks nothing.
    reinterpret: Callable[[Compute], tuple[Tvm, ScriptInterpreter]] | None

    @classmethod
    def of(cls, paste: Paste, program: Subject, found: FoundProgram, is_alone: bool) -> Self | None:
        """Create a driver, or return None if the code is understood and never uses the program."""
        interpret = partial(_interpret, paste, program, found, is_alone)
        tvm, interpreter = interpret(_expected_outputs)
        for line in paste.broken_lines(range(len(paste.lines))):
            if line not in tvm.program_lines and (not tvm.gap or line < tvm.gap[0]):
                tvm.gap = line, "it is not valid Python"
        spare = tuple(map(ScriptCall, tvm.unclaimed_inputs or _named_arrays(program, interpreter)))
        builds = list(tvm.experiments()) or [Experiment(program, PLAIN, 0)] * bool(spare)
        experiments = [
            replace(one, calls=spare) if one.program is program and not one.calls else one
            for one in builds
        ]
        gap = tvm.gap and Reason(
            ReasonKind.NOT_UNDERSTOOD,
            f"Line {tvm.gap[0]} of the report is not understood: {tvm.gap[1]}. {HOW_TO_TRUST}",
        )
        has_checks = any(map(_is_a_check, driver_nodes(paste.tree)))
        account = Account(tuple(experiments), gap)
        return cls(account, interpret if has_checks else None) if experiments or gap else None

    @property
    def typical_build(self) -> Build:
        return self.read.typical.build if self.read.typical else PLAIN

    def account(self, environment: Environment, runner: Runner) -> Account:
        return self.read

    def failed_check(self, environment: Environment, runner: Runner) -> int | None:
        def by_tvm(program: Subject, build: Build, inputs: Inputs) -> Sequence[Array] | None:
            case = Case.of(program, inputs, runner.check_cancel)
            return runner.attempt(case, target_of(build, environment), build).outputs

        gap = self.reinterpret and self.reinterpret(by_tvm)[0].gap
        return gap[0] if gap else None


def _expected_outputs(program: Subject, build: Build, inputs: Inputs) -> Sequence[Array] | None:
    expected = program.expected(inputs, lambda: None)
    if not expected or expected.undefined:
        return None
    return [tensor.data for tensor in expected.outputs]


def _interpret(
    paste: Paste, program: Subject, found: FoundProgram, is_alone: bool, compute: Compute
) -> tuple[Tvm, ScriptInterpreter]:
    """Interpret the script, then its tests, or all its functions if it has built nothing."""
    tvm = Tvm(paste, program, found, is_alone, compute)
    interpreter = ScriptInterpreter(tvm)
    interpreter.run(paste.tree)
    is_idle = not any(tvm.experiments())
    for node, function in list(interpreter.uncalled.items()):
        is_due = node in interpreter.uncalled and (is_idle or node.name.startswith("test"))
        if is_due and len(node.args.args) == len(node.args.defaults):
            interpreter.attempt(function)
    for node in interpreter.uncalled:
        if node.name.startswith("test") or not any(tvm.experiments()):
            tvm.note(f"nothing calls {node.name}, and it needs arguments", node.lineno)
    return tvm, interpreter


def _is_a_check(node: ast.AST) -> bool:
    called = callee(node).rpartition(".")[2]
    return isinstance(node, ast.Assert | ast.Raise) or called.startswith(("assert", "exit"))


def _named_arrays(program: Subject, interpreter: ScriptInterpreter) -> list[Inputs]:
    """Find arrays that are named after the parameters, for a report that makes no call."""
    variables = interpreter.variables
    named = {
        name: variables[pattern.format(name)]
        for name in program.input_types
        for pattern in reversed(ARRAY_NAMES)
        if isinstance(variables.get(pattern.format(name)), np.ndarray | np.generic)
    }
    try:
        return [inputs_for(program, [], named)[0]] if named else []
    except NotUnderstood:
        return []
