"""Fitting a program to its inputs, by running it.

An operator call that is undefined, doubtful or out of scale on the real values is mended in
place, and each threshold is moved until its comparison goes both ways. Either changes the values
downstream, so the runs are repeated until one round changes nothing. A round computes only the
calls whose operands or repair have changed. More code needs more rounds, so a long `main` is tuned
a stretch at a time, which keeps the cost linear.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kit.generator.builder import Builder
from kit.generator.repairs import CallSite, Repair, is_sound, repairs_for
from kit.generator.thresholds import placed
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite
from kit.ops.operator import wholly_uncertain
from kit.ops.tensor import Array, Tensor, Undefined
from kit.semantics.interpreter import Interpreter
from kit.semantics.prelude import link
from kit.semantics.values import Value

_TUNING_ROUNDS = 6
_MOST_ROUNDS = 40
#: Bindings of `main`, which with all that is nested in them make some 1,500 nodes.
_STRETCH = 300


def settle(
    module: Module,
    input_sets: Sequence[Mapping[str, Array]],
    b: Builder,
) -> Module | None:
    """The module, defined on every input set; None in the rare case that it cannot be made so."""
    own = [node for node in module.walk() if isinstance(node, n.Binding)]
    sites = {
        each.value: CallSite(
            tuple(b.types[arg.var] for arg in each.value.args if isinstance(arg, n.Local)),
            b.types[each.var],
            b.safe_ranges.get(each.var, {}),
            is_step=each.var in b.steps,
            is_count=each.var in b.counts,
        )
        for each in own
        if isinstance(each.value, n.OpCall)
    }
    mender = _Mender(link(module), sites, b.thresholds, in_scale="extremes" not in b.features)
    main = module.functions["main"]
    bindings = main.body.bindings if isinstance(main.body, n.Block) else ()
    if is_long := len(bindings) > _STRETCH:
        starts = [{var: Tensor(inputs[var.name]) for var in main.params} for inputs in input_sets]
        _tune_stretches(mender, bindings, starts)
    for _ in mender.rounds(tuning=not is_long):
        uncertainties = [mender.run_main(inputs).uncertainty for inputs in input_sets]
    return None if mender.changed or any(uncertainties) else _rewritten(module, mender)


def _tune_stretches(
    mender: "_Mender", bindings: tuple[n.Binding, ...], starts: Sequence[Mapping[n.Var, Value]]
) -> None:
    """A stretch may write an earlier ref or mend an earlier function, so whole runs must follow."""
    with suppress(Undefined):
        for first in range(0, len(bindings), _STRETCH):
            stretch = n.Block(bindings[first : first + _STRETCH], n.Tuple(()))
            for _ in mender.rounds(tuning=True):
                ends = list(map(dict, starts))
                for environment in ends:
                    mender.run(stretch, environment)
            starts = ends


class _Application(NamedTuple):
    args: tuple[Any, ...]
    repair: Repair | None
    result: Value


class _Cautious(Interpreter):
    """A call that takes a doubted value is unsound, even if it leaves the doubted elements out."""

    def apply_operator(self, call: n.OpCall, args: Sequence[Any]) -> Value:
        result: Any = super().apply_operator(call, args)
        return wholly_uncertain(result, args)


class _Mender(_Cautious):
    def __init__(
        self,
        module: Module,
        sites: Mapping[n.OpCall, CallSite],
        thresholds: Mapping[n.Var, bool],
        in_scale: bool,
    ) -> None:
        super().__init__(module)
        self._sites = sites
        self._in_scale = in_scale
        self._plain = _Cautious(module)
        self._under = thresholds
        self.levels: dict[n.Var, Array | None] = dict.fromkeys(thresholds)
        self.repairs: dict[n.OpCall, Repair] = {}
        self._ran: Counter[n.OpCall] = Counter()
        #: By a call, and by how often it had run before in its round.
        self._latest: dict[tuple[n.OpCall, int], _Application] = {}
        self._compared: dict[n.Var, list[Tensor]] = defaultdict(list)
        #: For each call, its first operands and its results.
        self._seen: dict[n.OpCall, set[tuple[bytes, bytes]]] = defaultdict(set)
        self.changed = False

    def rounds(self, tuning: bool) -> Iterator[None]:
        """In each, the caller runs every input set. If `changed` stays set, they ran out."""
        for number in range(_MOST_ROUNDS):
            self._ran.clear()
            self._seen.clear()
            self._compared.clear()
            self.changed = False
            yield
            if tuning and number < _TUNING_ROUNDS:
                self._tune()
                self._bypass_dull_calls()
            if not self.changed:
                return

    def apply_operator(self, call: n.OpCall, args: Sequence[Any]) -> Value:
        if call not in self._sites:
            return super().apply_operator(call, args)
        last = call.args[-1] if call.args else None
        if isinstance(last, n.Local) and last.var in self.levels:
            self._compared[last.var].append(args[0])
            level = self.levels[last.var]
            args = args if level is None else (args[0], Tensor(level))
        turn = call, self._ran[call]
        latest = self._latest.get(turn)
        if latest and latest.repair is self.repairs.get(call) and _same(latest.args, tuple(args)):
            result = latest.result
        else:
            result = self._sound_result(call, args)
            self._latest[turn] = _Application(tuple(args), self.repairs.get(call), result)
        self._ran[call] += 1
        if isinstance(result, Tensor) and self._sites[call].may_be_bypassed:
            self._seen[call].add((args[0].data.tobytes(), result.data.tobytes()))
        return result

    def _sound_result(self, call: n.OpCall, args: Sequence[Any]) -> Value:
        repair = self.repairs.get(call)
        outcome = self._attempt(call, repair, args)
        if not is_sound(outcome, self._in_scale):
            for candidate in repairs_for(self._sites[call], args, outcome, repair or Repair()):
                outcome = self._attempt(call, candidate, args)
                if is_sound(outcome, self._in_scale):
                    self.repairs[call] = candidate
                    break
            else:
                raise Undefined(f"{call.op} cannot be mended")
            # Values that it gave earlier in this round are now out of date.
            self.changed |= call in self._ran
        assert not isinstance(outcome, Undefined)
        return outcome

    def _attempt(
        self, call: n.OpCall, repair: Repair | None, args: Sequence[Any]
    ) -> Value | Undefined:
        try:
            if repair is None:
                return self._plain.apply_operator(call, args)
            names = [n.Var("arg") for _ in args]
            expr = repair.apply(call, [n.Local(name) for name in names])
            return self._plain.run(expr, dict(zip(names, args, strict=True)))
        except Undefined as reason:
            return reason

    def _bypass_dull_calls(self) -> None:
        for call, seen in self._seen.items():
            repair = self.repairs.get(call, Repair())
            is_dull = _is_flat(seen) or (self._sites[call].is_step and _is_idle(seen))
            if is_dull and not repair.bypass and repair.instead is None:
                self.repairs[call] = replace(repair, bypass=True)
                self.changed = True

    def _tune(self) -> None:
        for threshold, seen in self._compared.items():
            level = placed(self.levels[threshold], seen, self._under[threshold])
            if level is not self.levels[threshold]:
                self.levels[threshold] = level
                self.changed = True


def _same(old: Any, new: Any) -> bool:
    """A reused result is the same object. Inputs and constants are made anew, with no error."""
    if old is new:
        return True
    if isinstance(old, tuple):
        return all(map(_same, old, new))
    exact = old.error is None and new.error is None and old.uncertainty == new.uncertainty
    return exact and (old.data.shape, old.data.tobytes()) == (new.data.shape, new.data.tobytes())


def _is_flat(seen: set[tuple[bytes, bytes]]) -> bool:
    """A call that gives much the same for different values hides any fault before it."""
    return 2 * len({given for _, given in seen}) <= len({taken for taken, _ in seen})


def _is_idle(seen: set[tuple[bytes, bytes]]) -> bool:
    return 2 * sum(taken == given for taken, given in seen) >= len(seen)


def _rewritten(module: Module, mender: _Mender) -> Module:
    # A replaced call that gave a tuple is only ever projected, and the tuple may exceed the arity.
    replaced: dict[n.Var, n.Tuple] = {}

    def change(original: n.Node, node: n.Node) -> n.Node:
        if isinstance(original, n.OpCall) and original in mender.repairs:
            return mender.repairs[original].apply(original, list(original.args))
        match original, node:
            case n.Binding(var, n.OpCall()), n.Binding(_, n.Tuple() as constants):
                replaced[var] = constants
            case n.Project(n.Local(var), index), _ if var in replaced:
                return replaced[var].fields[index]
            case n.Binding(var), _ if (level := mender.levels.get(var)) is not None:
                return n.Binding(var, n.Constant.of(level))
        return node

    if not mender.repairs and not mender.levels:
        return module
    functions = {name: rewrite(function, change) for name, function in module.functions.items()}
    return Module(functions, module.data_types)
