"""The spellings of TVMScript that depend on TVM's version, and Relay's types in those spellings."""

from dataclasses import dataclass

from kit.backends.respelling import Respelling
from kit.ir.types import ANY, TensorType, TupleType, Type

#: The symbolic variable that stands for Relay's `?`.
RUN_TIME_EXTENT = "batch"

# Most generated programs have one of these.
_BEFORE_FFI = (
    Respelling(
        ["take"],
        when="mode != 'fast' and args[1].type.dtype != 'uint64'"
        " and args[0].type.shape | min | default(1) > 0",
        spelling="""
            {% set extent = args[0].type.size if axis is none else args[0].type.shape[axis] %}
            {% set wide = 'R.astype(%s, "int64")' % args[1] %}
            {% set clipped = 'R.clip(%s, 0, %d)' % (wide, extent - 1) %}
            {% set wrapped = 'R.floor_mod(%s, R.const(%d, "int64"))' % (wide, extent) %}
            {{ usual(args[0], wrapped if mode == "wrap" else clipped, mode="fast") }}""",
    ),
    Respelling(
        ["trunc"],
        when="dtype.startswith('float')",
        spelling="""
            R.where(R.less({{ args[0] }}, R.const(0, "{{ dtype }}")),
                R.ceil({{ args[0] }}), R.floor({{ args[0] }}))""",
    ),
)


@dataclass(frozen=True)
class Dialect:
    """The defaults are those of TVM 0.26 and later."""

    any_type: str = "R.Any"
    type_args: str = "ty_args"
    #: Before the FFI was a library of its own, builtins had other names and there was no list.
    has_ffi: bool = True

    @classmethod
    def of(cls, tvm_version: str | None) -> "Dialect":
        """For a version such as "0.25" or "0.19.0". None is the newest."""
        if tvm_version is None:
            return cls()
        release = tuple(map(int, tvm_version.split(".")[:2]))
        if release >= (0, 26):
            return cls()
        return cls("R.Object", "sinfo_args", has_ffi=release >= (0, 25))

    @property
    def tensor(self) -> str:
        """The function that makes TVM's tensor from NumPy's."""
        return "tvm.runtime.tensor" if self.has_ffi else "tvm.nd.array"

    def option(self, name: str) -> str:
        """An option of the pass context, given as the newest TVM spells it."""
        return name if self.has_ffi else name.replace("tirx.", "tir.")

    @property
    def giving_any(self) -> str:
        """The last argument of a call of a closure or a packed function."""
        return f"{self.type_args}=({self.any_type}(),)"

    @property
    def spellings(self) -> dict[str, str]:
        """For the templates of `helpers.py`."""
        builtins = "ffi" if self.has_ffi else "runtime"
        return {"any": self.any_type, "giving_any": self.giving_any, "builtins": builtins}

    @property
    def respellings(self) -> tuple[Respelling, ...]:
        """For operators that this version lacks, and that others can stand in for."""
        return () if self.has_ffi else _BEFORE_FFI

    def annotation(self, type_: Type | None) -> str:
        """Relax has tensors and tuples. All else is erased, as is `None`, the type of our own data.

        Unit is erased too: the bytecode VM fails on a call whose result it knows to be empty.
        """
        match type_:
            case TensorType(shape, dtype):
                extents = str(shape).replace(str(ANY), f'"{RUN_TIME_EXTENT}"')
                return f'R.Tensor({extents}, "{dtype}")'
            case TupleType(fields) if fields:
                return f"R.Tuple({', '.join(map(self.annotation, fields))})"
        return self.any_type
