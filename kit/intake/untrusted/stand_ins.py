"""Objects that take the place of TVM's. They note each build and call, and compute nothing.

A call's result comes from a `Compute`, so that the script's own checks can be followed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from kit.backends.build import Build
from kit.errors import InputError
from kit.formats.common.static_values import OPAQUE, NotUnderstood, StandIn
from kit.formats.subject import Subject
from kit.intake.calls import by_name
from kit.ir.types import TensorType
from kit.runner.account import Experiment, ScriptCall
from kit.semantics.inputs import Inputs

#: The outputs of a program, so built, on these inputs. None if they cannot be had.
Compute: TypeAlias = Callable[[Subject, Build, Inputs], Sequence[Any] | None]

_MOST_CALLS = 64


class TensorStandIn(StandIn):
    def __init__(self, contents: Callable[[], Any]) -> None:
        self.contents = contents

    @classmethod
    def of(cls, source: Any, *_: Any, **__: Any) -> TensorStandIn:
        tensor = cls(lambda: OPAQUE)
        return tensor.py_copyfrom(source)

    def py_copyfrom(self, source: Any) -> TensorStandIn:
        array = source.py_numpy() if isinstance(source, TensorStandIn) else source
        array = array if array is OPAQUE else np.array(array)
        self.contents = lambda: array
        return self

    def py_numpy(self) -> Any:
        array = self.contents()
        return array if array is OPAQUE else array.copy()

    py_asnumpy = py_numpy

    @property
    def py_shape(self) -> Any:
        return getattr(self.contents(), "shape", OPAQUE)

    @property
    def py_dtype(self) -> Any:
        return getattr(self.contents(), "dtype", OPAQUE)


class _TensorOrTuple(TensorStandIn):
    """A result whose type the kit does not know."""

    def __init__(self, output: Callable[[int], Any]) -> None:
        super().__init__(partial(output, 0))
        self._output = output

    def py_item(self, index: int) -> TensorStandIn:
        return TensorStandIn(partial(self._output, index))


@dataclass(eq=False)
class Setting(StandIn):
    """A target or a pass context. It holds while a `with` does."""

    changes: Mapping[str, Any]
    current: list[Setting]

    @contextmanager
    def py_with(self) -> Iterator[None]:
        self.current.append(self)
        try:
            yield
        finally:
            self.current.pop()


@dataclass(eq=False)
class ModuleStandIn(StandIn):
    #: None for one of the report's other programs, which the user did not choose.
    program: Subject | None
    #: The passes that it has been through.
    build: Build
    line: int = 0
    #: Whether it has been built, or has been through another pass.
    is_used: bool = False

    def py_item(self, name: str) -> ModuleStandIn:
        entered = self.program and self.program.entered_at(name)
        return (
            replace(self, program=entered, is_used=False) if entered is not self.program else self
        )

    def py_with_attr(self, key: str, value: Any) -> ModuleStandIn:
        if key != "global_symbol":
            raise NotUnderstood("it changes the program")
        return self

    def py_show(self, *_: Any, **__: Any) -> Any:
        return OPAQUE

    py_script = py_astext = py_show

    def py_clone(self) -> ModuleStandIn:
        return self


@dataclass(eq=False)
class Built(StandIn):
    """An executable, a library, a virtual machine or an executor, with its functions to call."""

    program: Subject | None
    build: Build
    line: int
    compute: Compute
    #: Inputs that were bound at the build, or set ahead of a run.
    bound: dict[str, Any] = field(default_factory=dict)
    calls: dict[str | None, dict[Any, Inputs]] = field(default_factory=dict)
    #: Whether a virtual machine has been made for it, as functions of Relax need.
    is_loaded: bool = False
    _latest: Any = OPAQUE

    def experiments(self) -> Iterator[Experiment]:
        for function, sets in self.calls.items() or [(None, {})]:
            if program := self.program and self.program.entered_at(function):
                yield Experiment(
                    program, self.build, self.line, tuple(map(ScriptCall, sets.values()))
                )

    def py_item(self, name: str) -> Callable[..., Any]:
        if name == "default" and self.build.needs_relay:
            return lambda *_: self
        return partial(self.py_invoke, name)

    py_get_function = py_item

    def py_call(self, *arguments: Any, **keywords: Any) -> Any:
        return self.py_invoke(None, *arguments, **keywords)

    py_run = py_main = py_call

    def py_invoke(self, function: str | None, /, *arguments: Any, **keywords: Any) -> Any:
        if not self.program:
            return OPAQUE
        if not (program := self.program.entered_at(function)):
            raise NotUnderstood(f"the program has no function {function}")
        flat = list(_flat(arguments))
        named = {name: _array(value) for name, value in (self.bound | keywords).items()}
        inputs, is_whole = inputs_for(program, list(map(_array, flat)), named)
        sets = self.calls.setdefault(None if program is self.program else function, {})
        key = tuple((each.shape, each.tobytes()) for each in inputs.values())
        if key not in sets and len(sets) == _MOST_CALLS:
            raise NotUnderstood(f"it calls one function on more than {_MOST_CALLS} sets of inputs")
        sets[key] = inputs
        outputs = cache(partial(self.compute, program, self.build, inputs))
        self._latest = _result(program, inputs, flat, outputs) if is_whole else OPAQUE
        if not is_whole:
            raise NotUnderstood("the kit cannot work out all of its arguments")
        if self.build.executor == "relax" and not (self.is_loaded or program.is_kernel):
            raise NotUnderstood("it calls a function of Relax without a virtual machine")
        tensors = [id(each) for each in flat if isinstance(each, TensorStandIn)]
        if program.written_inputs and len(set(tensors)) < len(tensors):
            raise NotUnderstood("it gives a kernel the same tensor twice")
        return self._latest

    def py_set_input(self, *arguments: Any, **keywords: Any) -> None:
        if self.build.executor not in ("graph", "aot"):
            self.py_invoke(*arguments, **keywords)
        elif self.program:
            if arguments:
                key, value = arguments
                keywords[list(self.program.input_types)[key] if isinstance(key, int) else key] = (
                    value
                )
            self.bound |= {name: TensorStandIn.of(value) for name, value in keywords.items()}

    def py_invoke_stateful(self, function: str) -> None:
        """`set_input` has noted the call."""

    def py_get_outputs(self, *_: Any) -> Any:
        return self._latest

    def py_get_output(self, index: int) -> Any:
        """It is the executor's own memory, which the next run overwrites."""

        def contents() -> Any:
            output = self._latest[index] if isinstance(self._latest, tuple) else self._latest
            return output if output is OPAQUE else output.contents()

        return TensorStandIn(contents)

    def loaded(self) -> Built:
        self.is_loaded = True
        return self

    def py_jit(self) -> Built:
        return self


def inputs_for(
    program: Subject, arguments: list[Any], named: Mapping[str, Any]
) -> tuple[Inputs, bool]:
    """With whether all are the script's own. Seeded ones fill any gaps."""
    try:
        given = by_name(program, arguments, named)
        known = {name: value for name, value in given.items() if value is not OPAQUE}
        is_whole = len(known) == len(program.input_types)
        return program.inputs([known if is_whole else program.inputs()[0] | known])[0], is_whole
    except InputError as misfit:
        raise NotUnderstood(f"its arguments do not fit ({misfit})") from None


def _flat(values: Any) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, list | tuple) else [value]


def _array(value: Any) -> Any:
    value = value.py_numpy() if isinstance(value, TensorStandIn) else value
    return value.copy() if isinstance(value, np.ndarray) else value


def _result(
    program: Subject, inputs: Inputs, arguments: list[Any], outputs: Callable[[], Any]
) -> Any:
    """`outputs` is called only if the script looks at a value."""

    def output(index: int) -> Any:
        return OPAQUE if outputs() is None else outputs()[index]

    named = zip(program.input_types, arguments, strict=False)
    written = [
        x for name, x in named if name in program.written_inputs and isinstance(x, TensorStandIn)
    ]
    for index, tensor in enumerate(written):
        tensor.contents = partial(output, index) if program.is_kernel else lambda: OPAQUE
    if program.is_kernel:
        return OPAQUE
    if not (reading := program.reading_at(inputs)):
        return _TensorOrTuple(output)
    result = reading.signature.result
    if isinstance(result, TensorType):
        return TensorStandIn(partial(output, 0))
    fields = getattr(result, "fields", ())
    if fields and all(isinstance(each, TensorType) for each in fields):
        return tuple(TensorStandIn(partial(output, index)) for index in range(len(fields)))
    return OPAQUE
