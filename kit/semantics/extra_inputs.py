"""The input sets that follow the first, when the kit makes up a program's inputs.

The first set is mild, and decides whether the program can be judged at all. These look for bugs
that mild values hide. The oracle tries each, and one on which it is certain of nothing is dropped.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from kit import limits
from kit.ops.tensor import Array
from kit.semantics.budget import stoppable
from kit.semantics.input_styles import RUNGS, STYLES, Draw, Maker, Style, indices, large_integers
from kit.semantics.interpreter import Evaluation

Inputs: TypeAlias = dict[str, Array]
Oracle: TypeAlias = Callable[[Inputs], Evaluation | None]

#: The share of certain output elements at which no milder version of a set is looked for.
_ENOUGH = 0.5
#: An integer may count a loop's turns. A set may take twice the first's calls, and this many more.
_SPARE_CALLS = 2_000
#: A call takes the reference about as long as this many elements do.
_ELEMENTS_IN_A_CALL = 32


def with_extra_sets(
    first: Inputs, oracle: Oracle, fixed: Collection[str] = (), knows_undefined: bool = True
) -> tuple[Inputs, ...]:
    """`first`, and then sets of the same shapes. The inputs named in `fixed` keep their values.

    An oracle that merely runs the program cannot tell when an integer has overflowed or a NaN has
    been ordered. Unless it `knows_undefined`, special values and the widest integers are left out.
    """
    elements = sum(array.size for array in first.values())
    if not set(first) - set(fixed) or elements > limits.EXTRA_INPUT_ELEMENTS:
        return (first,)
    search = _Search(first, oracle, fixed)
    if not search.shapes:
        return (first,)
    cost = elements + sum(map(np.prod, search.shapes)) + _ELEMENTS_IN_A_CALL * search.calls
    styles = [style for style in STYLES if knows_undefined or not style.is_special]
    styles = styles[: int(limits.EXTRA_INPUT_ELEMENTS // max(cost, 1))]
    if len(styles) > 1:
        search.widen_integers(RUNGS if knows_undefined else RUNGS[:-1])
    found = {_key(inputs): inputs for inputs in (first, *map(search.best_in, styles)) if inputs}
    return tuple(found.values())


def with_indices(inputs: Inputs) -> list[Inputs]:
    """The same inputs, but with integers that may index the others: varied ones, and then zeros."""
    makers = (indices, lambda draw: draw.below(1))
    return [_made(inputs, {"i": maker, "u": maker}, 0, 0, ()) for maker in makers]


class _TooLong(Exception):
    pass


class _Search:
    def __init__(self, first: Inputs, oracle: Oracle, fixed: Collection[str]) -> None:
        self._first, self._oracle, self._fixed = first, oracle, fixed
        self._rung = 0
        #: How many calls the latest run made.
        self.calls = 0
        self._most_calls = np.inf
        expected = self._expected(first)
        self._most_calls = 2 * self.calls + _SPARE_CALLS
        #: Of the outputs. Empty if the oracle has no answer for the first set.
        self.shapes = [tensor.data.shape for tensor in expected.outputs] if expected else []
        self._shares = {_key(first): 0.0}

    def widen_integers(self, rungs: range) -> None:
        """Climbs from below, since an integer may be an extent or a count."""
        makers = {"i": large_integers, "u": large_integers}
        for rung in rungs:
            if self._certain_share(_made(self._first, makers, 0, rung, self._fixed)) < _ENOUGH:
                return
            self._rung = rung

    def best_in(self, style: Style) -> Inputs | None:
        best, most = None, 0.0
        for inputs in self._versions(style):
            if (share := self._certain_share(inputs)) > most:
                best, most = inputs, share
            if most >= _ENOUGH:
                break
        return best

    def _versions(self, style: Style) -> Iterator[Inputs]:
        """As the style has it; with the first set's integers; and then with positive floats."""
        number = 1 + STYLES.index(style)
        for floats in (style.floats, lambda draw: np.abs(style.floats(draw))):
            for integers in (style.integers, None):
                makers = {"f": floats, "i": integers, "u": integers, "b": _truths}
                yield _made(self._first, makers, number, self._rung, self._fixed)

    def _certain_share(self, inputs: Inputs) -> float:
        """Of the output elements. It is 0 for the first set, which would show nothing new."""
        if (key := _key(inputs)) not in self._shares:
            expected = self._expected(inputs)
            outputs = expected.outputs if expected else ()
            certain = sum(int((~tensor.uncertain()).sum()) for tensor in outputs)
            is_alike = [tensor.data.shape for tensor in outputs] == self.shapes
            size = sum(tensor.data.size for tensor in outputs)
            self._shares[key] = certain / size if is_alike and certain else 0.0
        return self._shares[key]

    def _expected(self, inputs: Inputs) -> Evaluation | None:
        def count() -> None:
            self.calls += 1
            if self.calls > self._most_calls:
                raise _TooLong

        self.calls = 0
        try:
            with stoppable(count):
                return self._oracle(inputs)
        except _TooLong:
            return None


def _made(
    first: Inputs,
    makers: Mapping[str, Maker | None],
    number: int,
    rung: int,
    fixed: Collection[str],
) -> Inputs:
    """`makers` is by NumPy's kind of dtype. An input that has none stays as it is in `first`."""
    inputs = dict(first)
    for position, (name, array) in enumerate(first.items()):
        if name not in fixed and (maker := makers.get(array.dtype.kind)):
            others = (n for other, x in first.items() if other != name for n in x.shape if n > 1)
            draw = Draw(array.shape, array.dtype, (number, position), rung, min(others, default=2))
            inputs[name] = maker(draw).astype(array.dtype).reshape(array.shape)
    return inputs


def _truths(draw: Draw) -> Array:
    return draw.below(2)


def _key(inputs: Inputs) -> tuple[bytes, ...]:
    return tuple(array.tobytes() for array in inputs.values())
