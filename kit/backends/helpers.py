"""The Relax functions that stand in for what Relax lacks: ADTs and refs.

`$any`, `$giving_any` and `$builtins` are the dialect's spellings.
"""

HELPERS = {
    "has_tag": """\
@R.function  # An ADT's value is a pair: its constructor's tag, and a tuple of fields.
def has_tag(value: $any, tag: R.Tensor((), "int32")) -> R.Tensor((), "bool"):
    pair = R.match_cast(value, R.Tuple(R.Tensor((), "int32"), $any))
    return R.equal(pair[0], tag)""",
    "fields_of": """\
@R.function
def fields_of(value: $any) -> $any:
    pair = R.match_cast(value, R.Tuple(R.Tensor((), "int32"), $any))
    return pair[1]""",
    "no_arm_fits": """\
@R.function  # Raises an error, and never returns.
def no_arm_fits() -> $any:
    return R.call_pure_packed("$builtins.ArrayGetItem", R.tuple(), R.prim_value(0), $giving_any)\
""",
    # The memory planner takes it that a packed function keeps none of its arguments. So a value
    # is stored only from within a function, where the planner does not own it.
    "ref_create": """\
@R.function(pure=False)  # A ref is a list of one element.
def ref_create(value: $any) -> $any:
    cell = R.call_packed("ffi.List", value, $giving_any)
    return cell""",
    "ref_read": """\
@R.function(pure=False)
def ref_read(cell: $any) -> $any:
    value = R.call_packed("ffi.ListGetItem", cell, R.prim_value(0), $giving_any)
    return value""",
    "ref_write": """\
@R.function(pure=False)
def ref_write(cell: $any, value: $any) -> $any:
    done = R.call_packed("ffi.ListSetItem", cell, R.prim_value(0), value, $giving_any)
    return R.call_pure_packed("$builtins.Array", $giving_any)""",
    "unit": """\
@R.function  # The empty tuple, hidden from type inference.
def unit() -> $any:
    return R.call_pure_packed("$builtins.Array", $giving_any)""",
}
