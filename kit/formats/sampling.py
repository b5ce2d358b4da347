"""A framework's own test cases as a source of models. They are read from the installed package."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from enum import StrEnum

from kit.formats.subject import Subject


class Variation(StrEnum):
    """A way in which real models differ from a framework's tests."""

    DTYPE = "dtype"
    MIXED_DTYPES = "mixed dtypes"
    OPSET = "opset"
    NEGATIVE_AXES = "negative axes"
    SCALAR = "scalar"
    CONSTANT = "constant"
    COMPUTED_SHAPE = "computed shape"
    DYNAMIC = "dynamic"
    CHAIN = "chain"


class Sampler(ABC):
    #: The packages that supply the samples and judge them, and the kit's extra that installs them.
    packages: tuple[str, ...]
    extra: str
    #: The variations that it can make, and how often to draw each.
    variations: dict[Variation, float]

    @abstractmethod
    def operators(self) -> list[str]:
        """Return the operators that have samples."""

    @abstractmethod
    def drawn(
        self, operator: str, variations: Collection[Variation], seed: int, name: str
    ) -> Subject:
        """Return one of the operator's samples with its inputs, varied wherever that applies.

        Raises `InputError` if the framework does not accept the result.
        """
