"""The spellings of TVMScript that depend on TVM's version, and Relay's types in those spellings."""

from dataclasses import dataclass

from kit.ir.types import TensorType, TupleType, Type


@dataclass(frozen=True)
class Dialect:
    """The defaults are those of TVM 0.26 and later."""

    any_type: str = "R.Any"
    type_args: str = "ty_args"

    @property
    def giving_any(self) -> str:
        """The last argument of a call of a closure or a packed function."""
        return f"{self.type_args}=({self.any_type}(),)"

    def annotation(self, type_: Type | None) -> str:
        """Relax has tensors and tuples. All else is erased, as is `None`, the type of our own data.

        Unit is erased too: the bytecode VM fails on a call whose result it knows to be empty.
        """
        match type_:
            case TensorType(shape, dtype):
                return f'R.Tensor({shape}, "{dtype}")'
            case TupleType(fields) if fields:
                return f"R.Tuple({', '.join(map(self.annotation, fields))})"
        return self.any_type
