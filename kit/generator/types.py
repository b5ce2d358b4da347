"""Generation of random types and of new ADT definitions."""

from kit.generator.batch import BATCH, row_of
from kit.generator.builder import Builder
from kit.generator.choices import Hole
from kit.ir import types as t
from kit.ir.module import DataDefinition

_NAMES = ("Shape", "Term", "Signal", "Token", "Step", "Cargo")
_MAX_CONSTRUCTORS = 3
_MAX_NEW_ADTS = 12
_RECENT = 4


def tensor_type(b: Builder, like: t.Type | None = None) -> t.TensorType:
    """Pick a tensor type, favouring `like`, which saves converting the value afterwards."""
    sources = (
        ["wanted"] * isinstance(like, t.TensorType) + ["earlier"] * bool(b.chosen_types) + ["new"]
    )
    source = b.pick("tensor type", sources)
    if source == "wanted" and isinstance(like, t.TensorType):
        return row_of(like)
    if source == "earlier":
        return b.pick("earlier type", b.chosen_types[-_RECENT:])
    shape: t.Shape = ()
    for _ in range(b.pick("rank", range(b.space.max_rank + 1))):
        room = b.space.max_size // max(1, t.TensorType(shape, "bool").size)
        shape += (min(b.space.extent(), room),)
    b.chosen_types.append(t.TensorType(shape, b.pick("dtype", b.space.dtypes)))
    return b.chosen_types[-1]


def any_type(
    b: Builder, like: t.Type | None = None, nesting: int = 2, excluded: str | None = None
) -> t.Type:
    """Pick a type whose outermost kind is not `excluded`."""
    needs = {"tuple": None, "function": "closures", "ref": "refs", "data": "adt"}
    compound = [kind for kind, feature in needs.items() if feature in (None, *b.features)]
    kinds = ["tensor", *(compound if nesting else ())]
    match b.pick("kind of type", [kind for kind in kinds if kind != excluded]):
        case "tuple":
            count = b.width("fields", 0)
            return t.TupleType(tuple(any_type(b, like, nesting - 1) for _ in range(count)))
        case "function":
            return function_type(b, any_type(b, like, nesting - 1), nesting - 1)
        case "ref":
            return t.RefType(any_type(b, like, nesting - 1))
        case "data":
            return data_type(b, like, nesting - 1)
    return tensor_type(b, like)


def type_nesting(hole: Hole, usual: int) -> int:
    """Return how deeply a construct's types may nest. Plain types keep a long spine small."""
    return max(0, min(usual, 3 - hole.depth, 1)) if hole.depth else usual


def type_argument(b: Builder, like: t.Type | None, nesting: int) -> t.Type:
    return any_type(b, like, nesting, "function" if b.avoids("function_type_arguments") else None)


def tuple_type(b: Builder, field: t.Type) -> tuple[t.TupleType, int]:
    """Pick a tuple type that contains `field`. Return it and the index of that field."""
    count = b.width("fields", 1)
    index = b.pick("index", range(count))
    fields = [field if at == index else any_type(b, field, 1) for at in range(count)]
    return t.TupleType(tuple(fields)), index


def function_type(b: Builder, result: t.Type, nesting: int = 2, minimum: int = 1) -> t.FuncType:
    count = b.width("parameters", minimum)
    return t.FuncType(tuple(any_type(b, result, nesting) for _ in range(count)), result)


def result_type(b: Builder) -> t.Type:
    """Pick the result type of `main`: a tensor, or possibly nested tuples of tensors."""

    def output() -> t.TensorType:
        type_ = tensor_type(b)
        if not b.has_batch_axis:
            return type_
        return t.TensorType((BATCH, *type_.shape[: b.space.max_rank - 1]), type_.dtype)

    kind = b.pick("result", ("tensor", "tuple", "nested tuple"))
    if kind == "tensor":
        return output()
    count = b.width("fields", min(2, b.settings.arity))
    fields: list[t.Type] = [output() for _ in range(count)]
    if kind == "nested tuple":
        fields[0] = t.TupleType((fields[0], output())[: b.settings.arity])
    return t.TupleType(tuple(fields))


def data_type(
    b: Builder, like: t.Type | None = None, nesting: int = 1, recursive: bool = False
) -> t.DataType:
    """Pick a prelude ADT or a generated one. If `recursive` is set, pick a recursive one."""
    earlier = [name for name, data in b.data_types.items() if _is_recursive(data) or not recursive]
    sources = ["earlier"] * bool(earlier)
    sources += ["new"] * (len(b.data_types) < _MAX_NEW_ADTS or not earlier)
    sources += ["List", "Tree"] * (b.settings.arity >= 2) + ["Option"] * (not recursive)
    name = b.pick("ADT", sources)
    if name == "earlier":
        name = b.pick("earlier ADT", earlier)
    elif name == "new":
        name = _define_adt(b, like, nesting, recursive)
    params = b.definition(name).params
    return t.DataType(name, tuple(type_argument(b, like, nesting) for _ in params))


def _define_adt(b: Builder, like: t.Type | None, nesting: int, recursive: bool) -> str:
    """Define a new ADT. Its first constructor is never recursive, so finite values exist."""
    name = b.names.fresh(b.pick("name", _NAMES))
    params = (t.TypeParam("A"),) if b.flip("type parameter") else ()
    itself = t.DataType(name, params)
    count = b.pick("constructors", range(1 + recursive, _MAX_CONSTRUCTORS + 1))
    constructors = {}
    for tag in range(count):
        must_recur = recursive and tag == count - 1
        minimum = int(tag == 0 or must_recur)
        fields: list[t.Type] = []
        for position in range(b.width("fields", minimum)):
            if tag and ((must_recur and position == 0) or b.flip("recursive field")):
                fields.append(itself)
            elif params and (tag == position == 0 or b.flip("field is the parameter")):
                fields.append(params[0])
            else:
                field = any_type(b, like, nesting)
                # Real Relay cannot parse ref types, and a definition cannot omit a field's type.
                parsable = not any(isinstance(part, t.RefType) for part in t.walk_type(field))
                fields.append(field if parsable else tensor_type(b, like))
        constructors[f"{name}{'ABC'[tag]}"] = tuple(fields)
    b.data_types[name] = DataDefinition(name, params, constructors)
    return name


def _is_recursive(data: DataDefinition) -> bool:
    itself = t.DataType(data.name, data.params)
    return any(itself in fields for fields in data.constructors.values())
