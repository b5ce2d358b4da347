"""Substitutes for TVM's objects. They record each build and call, and compile nothing.

A call's result comes from a `Compute`, so that the script's own checks can be evaluated.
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

#: Returns a program's outputs for a build and inputs, or None if they are unavailable.
Compute: TypeAlias = Callable[[Subject, Build, Inputs], Sequence[Any] | None]

_MAX_CALLS = 64


class TensorStandIn(StandIn):
    def __init__(self, contents: Callable[[], Any]) -> None:
        self.contents = contents

    @classmethod
    def of(cls, source: Any, *_: Any, **__: Any) -> TensorStandIn:
        return cls(lambda: OPAQUE).py_copyfrom(source)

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
    """A result of unknown type, which can be used as a tensor or as a tuple."""

    def __init__(self, output: Callable[[int], Any]) -> None:
        super().__init__(partial(output, 0))
        self._output = output

    def py_item(self, index: int) -> TensorStandIn:
        return TensorStandIn(partial(self._output, index))


@dataclass(eq=False)
class Setting(StandIn):
    """A target or a pass context, which is in effect inside a `with` block."""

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
    #: None stands for a program in the report that the user did not choose.
    program: Subject | None
    #: The passes that have been applied to the module.
    build: Build
    line: int = 0
    #: Whether the module has been built, or has been given to another pass.
    is_used: bool = False

    def py_item(self, name: str) -> ModuleStandIn:
        entered = self.program and self.program.entered_at(name)
        return self if entered is self.program else replace(self, program=entered, is_used=False)

    def py_with_attr(self, key: str, value: Any) -> ModuleStandIn:
        if key != "global_symbol":
            raise NotUnderstood("it changes an attribute of the program")
        return self

    def py_show(self, *_: Any, **__: Any) -> Any:
        return OPAQUE

    py_script = py_astext = py_show

    def py_clone(self) -> ModuleStandIn:
        return self


@dataclass(eq=False)
class Built(StandIn):
    """An executable, library, virtual machine or executor, whose functions can be called."""

    program: Subject | None
    build: Build
    line: int
    compute: Compute
    #: Inputs that were bound at build time, or set before a run.
    bound: dict[str, Any] = field(default_factory=dict)
    calls: dict[str | None, dict[Any, Inputs]] = field(default_factory=dict)
    #: Whether it has been loaded into a virtual machine, which a Relax function needs.
    is_loaded: bool = False
    _latest: Any = OPAQUE

    def experiments(self) -> Iterator[Experiment]:
        for function, sets in self.calls.items() or [(None, {})]:
            if program := self.program and self.program.entered_at(function):
                calls = tuple(map(ScriptCall, sets.values()))
                yield Experiment(program, self.build, self.line, calls)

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
        inputs, is_complete = inputs_for(program, list(map(_array, flat)), named)
        sets = self.calls.setdefault(None if program is self.program else function, {})
        key = tuple((array.shape, array.tobytes()) for array in inputs.values())
        if key not in sets and len(sets) == _MAX_CALLS:
            raise NotUnderstood(f"it calls one function on more than {_MAX_CALLS} sets of inputs")
        sets[key] = inputs
        outputs = cache(partial(self.compute, program, self.build, inputs))
        self._latest = _result(program, inputs, flat, outputs) if is_complete else OPAQUE
        if not is_complete:
            raise NotUnderstood("some of its arguments are unknown until the script runs")
        if self.build.executor == "relax" and not (self.is_loaded or program.is_kernel):
            raise NotUnderstood("it calls a Relax function without a virtual machine")
        tensors = [id(argument) for argument in flat if isinstance(argument, TensorStandIn)]
        if program.written_inputs and len(set(tensors)) < len(tensors):
            raise NotUnderstood("it passes the same tensor to a kernel twice")
        return self._latest

    def py_set_input(self, *arguments: Any, **keywords: Any) -> None:
        if self.build.executor not in ("graph", "aot"):
            self.py_invoke(*arguments, **keywords)
        elif self.program:
            if arguments:
                key, value = arguments
                name = list(self.program.input_types)[key] if isinstance(key, int) else key
                keywords[name] = value
            self.bound |= {name: TensorStandIn.of(value) for name, value in keywords.items()}

    def py_invoke_stateful(self, function: str) -> None:
        """Do nothing, since `set_input` has already recorded the call."""

    def py_get_outputs(self, *_: Any) -> Any:
        return self._latest

    def py_get_output(self, index: int) -> Any:
        """Return a view of the executor's own memory, which the next run overwrites."""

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
    """Return the inputs, and whether the script supplied them all. Missing ones are seeded."""
    try:
        given = by_name(program, arguments, named)
        known = {name: value for name, value in given.items() if value is not OPAQUE}
        is_complete = len(known) == len(program.input_types)
        inputs = known if is_complete else program.inputs()[0] | known
        return program.inputs([inputs])[0], is_complete
    except InputError as error:
        raise NotUnderstood(f"its arguments do not fit the program ({error})") from None


def _flat(values: Any) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, list | tuple) else [value]


def _array(value: Any) -> Any:
    value = value.py_numpy() if isinstance(value, TensorStandIn) else value
    return value.copy() if isinstance(value, np.ndarray) else value


def _result(
    program: Subject, inputs: Inputs, arguments: list[Any], outputs: Callable[[], Any]
) -> Any:
    """Return a call's result. `outputs` is called only if the script reads a value."""

    def output(index: int) -> Any:
        return OPAQUE if outputs() is None else outputs()[index]

    named = zip(program.input_types, arguments, strict=False)
    written = (value for name, value in named if name in program.written_inputs)
    for index, tensor in enumerate(value for value in written if isinstance(value, TensorStandIn)):
        tensor.contents = partial(output, index) if program.is_kernel else lambda: OPAQUE
    if program.is_kernel:
        return OPAQUE
    if not (reading := program.reading_at(inputs)):
        return _TensorOrTuple(output)
    result = reading.signature.result
    if isinstance(result, TensorType):
        return TensorStandIn(partial(output, 0))
    fields = getattr(result, "fields", ())
    if fields and all(isinstance(field, TensorType) for field in fields):
        return tuple(TensorStandIn(partial(output, index)) for index in range(len(fields)))
    return OPAQUE
