"""A whole program: `main` is built in stages, fitted to its inputs, and tidied."""

from dataclasses import dataclass

from kit.errors import InputError
from kit.generator import bodies, glue, types
from kit.generator.builder import Builder, Purse
from kit.generator.choices import Choices, Hole, Policy
from kit.generator.rules import RULES
from kit.generator.rules.tensors import new_input
from kit.generator.settings import Settings
from kit.generator.settle import settle
from kit.generator.tidy import tidy
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ops.tensor import Array
from kit.semantics.inputs import sample_array

_ATTEMPTS = 20
# The operator calls set aside for each feature that the program has yet to show.
_RESERVE = 4


@dataclass(frozen=True)
class Generated:
    module: Module
    input_sets: tuple[dict[str, Array], ...]
    #: The policy's answers, from which `Replay` builds the same program again.
    choices: tuple[int, ...]


def assemble(settings: Settings, policy: Policy, result: t.Type | None = None) -> Generated:
    choices = Choices(policy)
    for _ in range(_ATTEMPTS):
        b = Builder(settings, choices, RULES)
        module = _module(b, result or types.result_type(b))
        input_sets = tuple(
            {
                var.name: sample_array(b.tensor_type(var), b.pick("data", glue.SEEDS))
                for var in b.inputs
            }
            for _ in range(settings.input_sets)
        )
        if settled := settle(module, input_sets, b.safe_ranges, b.thresholds):
            return Generated(tidy(settled), input_sets, tuple(choices.record))
    raise InputError(f"in {_ATTEMPTS} attempts, this policy gave no program that can be judged")


def _module(b: Builder, result: t.Type) -> Module:
    body = bodies.body(b, b.main_scope, [], lambda: _stages(b, result))
    main = n.Function(tuple(b.inputs), body, result)
    return Module({**b.functions, "main": main}, b.data_types)


def _stages(b: Builder, result: t.Type) -> n.Var:
    """Tensors of bounded size, each used by a later one. So cost is linear, and nesting shallow."""
    total = b.settings.operator_budget
    purse = Purse(b, total)
    largest = 6 + 8 * b.settings.depth
    outputs = [part for part in t.walk_type(result) if isinstance(part, t.TensorType)]
    for_result = min(largest, total // 3) if len(outputs) > 1 else 0
    while True:
        missing = b.missing_features
        left = purse.left - for_result
        if not missing and left <= 0:
            if not b.inputs:
                b.scope.unused.append(new_input(b, types.tensor_type(b)))
            return bodies.fill(b, Hole(result, purse.left))
        type_ = types.tensor_type(b, b.pick("output", outputs) if outputs else None)
        if missing and left <= largest + _RESERVE * len(missing):
            share = max(left - len(missing) - len(b.scope.unused), _RESERVE - 1)
            stage = b.build(Hole(type_, share), b.pick("feature", missing))
        else:
            stage = b.build(Hole(type_, min(left, largest)))
        b.scope.unused.append(stage)
