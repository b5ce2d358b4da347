"""A model's operator calls as TVM's importer sees them, which is where its faults lie."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from kit.formats.subject import Subject
from kit.ops.tensor import Array


@dataclass(frozen=True, eq=False)
class ModelTensor:
    """An operand or a result of a call, with the value that the framework computes for it."""

    value: Array
    dtype: str
    #: Whether the value is known when the model is imported.
    is_constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.ndim

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


class ModelCalls(ABC):
    """The calls of one model on one input set."""

    #: The operator of each call, in the order in which they run.
    operators: list[str]

    @abstractmethod
    def facts(self, at: int) -> dict[str, Any] | None:
        """Return a call's arguments and attributes by name, its tensor `args` and its `results`.

        It is None if the framework cannot say what their values are.
        """

    @abstractmethod
    def first(self, count: int) -> Subject | None:
        """Return a model of the first calls, which outputs their tensors that are used, if any."""
