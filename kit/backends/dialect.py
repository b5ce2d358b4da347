"""The spellings of TVMScript that depend on TVM's version, and Relay's types in those spellings."""

from dataclasses import dataclass

from kit.backends.operator_rewrites import OperatorRewrite
from kit.ir.types import ANY, TensorType, TupleType, Type
from kit.upstream.releases import NEWEST, Release, release_for

#: The symbolic variable that stands for Relay's `?`.
RUN_TIME_EXTENT = "batch"

# For the releases that lack these operators, which most generated programs use.
_COMPOSITIONS = (
    OperatorRewrite(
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
    OperatorRewrite(
        ["trunc"],
        when="dtype.startswith('float')",
        spelling="""
            R.where(R.less({{ args[0] }}, R.const(0, "{{ dtype }}")),
                R.ceil({{ args[0] }}), R.floor({{ args[0] }}))""",
    ),
)


@dataclass(frozen=True)
class Dialect:
    release: Release = NEWEST

    @classmethod
    def of(cls, tvm_version: str | None) -> "Dialect":
        """For a version such as "0.25" or "0.19.0". None is the newest."""
        return cls(release_for(tvm_version))

    @property
    def any_type(self) -> str:
        return "R.Object" if self.release.has_struct_info else "R.Any"

    def option(self, name: str) -> str:
        """This release's name for an option of the pass context, given the newest one's."""
        return name if self.release.has_tirx else name.replace("tirx.", "tir.")

    @property
    def giving_any(self) -> str:
        """The last argument of a call of a closure or a packed function."""
        keyword = "sinfo_args" if self.release.has_struct_info else "ty_args"
        return f"{keyword}=({self.any_type}(),)"

    @property
    def spellings(self) -> dict[str, str]:
        """For the templates of `helpers.py`."""
        builtins = self.release.container_namespace
        return {"any": self.any_type, "giving_any": self.giving_any, "builtins": builtins}

    @property
    def operator_rewrites(self) -> tuple[OperatorRewrite, ...]:
        lacking = self.release.composed_operators
        return tuple(rewrite for rewrite in _COMPOSITIONS if rewrite.operators[0] in lacking)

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
