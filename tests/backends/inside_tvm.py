"""Queries of real Relay. This text is appended to a program's script and runs in a worker."""
# ruff: noqa: F821


def typed_nodes():
    """List the kind and type of every expression and variable, by function, in source order."""
    return {var.name_hint: list(_nodes(function)) for var, function in parse().functions.items()}


def printed(passes):
    module = parse()
    for name in passes:
        module = relay.transform.InferType()(getattr(relay.transform, name)()(module))
    return module.astext(show_meta_data=True)


def printed_with_prelude(text, full):
    """Print `text` linked with Relay's prelude.rly, and with its tensor arrays if `full`."""
    module = tvm.IRModule()
    if full:
        relay.prelude.Prelude(module)
    else:
        module.import_from_std("prelude.rly")
    return relay.parse(f'#[version = "0.0.5"]\n{text}', init_module=module).astext()


def _nodes(node):
    while isinstance(node, relay.Let):
        yield from _nodes(node.var)
        yield from _nodes(node.value)
        node = node.body
    if isinstance(node, relay.Expr) and not isinstance(
        node, (tvm.ir.Op, relay.GlobalVar, relay.Constructor)
    ):
        yield type(node).__name__, _format_type(node.checked_type)
    for child in _children(node):
        yield from _nodes(child)


def _children(node):
    fields = {
        "Call": ("op", "args"),
        "Clause": ("lhs", "rhs"),
        "Function": ("params", "body"),
        "If": ("cond", "true_branch", "false_branch"),
        "Match": ("data", "clauses"),
        "PatternConstructor": ("patterns",),
        "PatternTuple": ("patterns",),
        "PatternVar": ("var",),
        "RefCreate": ("value",),
        "RefRead": ("ref",),
        "RefWrite": ("ref", "value"),
        "Tuple": ("fields",),
        "TupleGetItem": ("tuple_value",),
    }
    for name in fields.get(type(node).__name__, ()):
        held = getattr(node, name)
        yield from held if isinstance(held, tvm.ir.Array) else [held]


def _format_type(type_):
    """Format a Relay type as the kit prints it."""

    def listed(types):
        return ", ".join(map(_format_type, types))

    if isinstance(type_, relay.TensorType):
        shape = ", ".join("?" if isinstance(n, tvm.tir.Any) else str(int(n)) for n in type_.shape)
        return f"Tensor[({shape}), {type_.dtype}]" if shape else type_.dtype
    if isinstance(type_, relay.TupleType):
        return f"({listed(type_.fields)}{',' * (len(type_.fields) == 1)})"
    if isinstance(type_, relay.FuncType):
        generic = f"[{listed(type_.type_params)}]" if type_.type_params else ""
        return f"fn {generic}({listed(type_.arg_types)}) -> {_format_type(type_.ret_type)}"
    if isinstance(type_, relay.RefType):
        return f"ref({_format_type(type_.value)})"
    if isinstance(type_, relay.TypeCall):
        return f"{type_.func.name_hint}[{listed(type_.args)}]"
    return "_" if isinstance(type_, relay.IncompleteType) else str(type_.name_hint)
