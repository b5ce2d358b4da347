"""Seeded mutations of programs, and the properties that every mutant must satisfy."""

import ast
import contextlib
import copy
import json
import random
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import kit
from kit.formats.tvmscript.module import TvmScriptModule
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.printer import listing
from kit.ir.traverse import rewrite
from kit.ir.types import ANY, DTYPES, TensorType, TupleType, components, with_extent
from kit.ops import Tensor
from kit.ops.table import BUILT_IN, OPERATORS
from kit.semantics.interpreter import evaluate
from tests.formats.tvmscript.calls import CALLS, module_of
from tests.ops.sampling import samples

TESTS = Path(__file__).parents[1] / "data"
#: A mutant may loop or grow, and reaching the real limits would take too long.
LOWERED = {"STEPS": 3000, "TENSOR_ELEMENTS": 20_000}

INTEGERS = [0, 1, -1, 2, -2, 3, 33, 65, 1000, 10**6, 2**31, -(2**31), 2**63 - 1, -(2**63), 10**19]
FLOATS = [0.0, 0.5, -1.5, 2.0, 1e-300, 1e30, 1e308, float("inf"), float("-inf"), float("nan")]
WORDS = [None, True, False, "", "NCHW", "NHWC", "bool", "float16", "uint64", "<b>\\"]
RELAY_TOKENS = [
    *'(){}[],;:.?-=_"\né٣²\x1b',
    *["=>", "->", "/*", "*/", "//", "%0", "%x", "@main", "fn", "let", "ref", "match?", "type"],
    *["1e999", "9" * 5000, ".99999999999", "1u", "1i7", "nanf", "Tensor", "free_var %y: int8;"],
    *["#[metadata]", "meta[relay.Constant][9]", "// inputs: {"],
]
PYTHON_PARTS = [
    *map(repr, [*INTEGERS, 0.5, 1e308, *WORDS, (), [], [[1], []], (1, -1), [0, 0], [10**9] * 2]),
    *['float("nan")', "x", "cls", "R.shape([])", "R.shape([-1, 10**6])", "R.Tensor", "R.Tuple()"],
    *['R.const(1, "int8")', 'R.const([], "float32")', "T.int64()", "T.int64(2)", '"n * 2"', "{}"],
]


@cache
def _texts(*patterns):
    return [path.read_text() for pattern in patterns for path in sorted(TESTS.glob(pattern))]


@cache
def _generated(seed):
    features = dict.fromkeys(("adt", "closures", "refs", "recursion", "dynamic"), 0.7)
    return kit.generate(seed, ops=6, input_sets=1, **features)


@cache
def _plans(name):
    return [sample.plan for sample in samples(OPERATORS[name], 3)]


def _with_other_tokens(text, rng, extra):
    tokens = re.findall(r"[%@]?\w+|\s+|.", text)
    filled = [at for at, token in enumerate(tokens) if token.strip()]
    for at in rng.sample(filled, rng.choice((1, 1, 2, 3))):
        same_kind = [token for token in tokens if _kind(token) == _kind(tokens[at])]
        numbers = list(map(str, INTEGERS)) if tokens[at].isdigit() else same_kind
        tokens[at] = rng.choice(rng.choice(([""], tokens, extra, same_kind, numbers, numbers)))
    return "".join(tokens)


def _kind(token):
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", re.sub(r"\d", "0", token[:1])))


def relay_tokens(rng):
    texts = _texts("programs/*/program.relay", "reports/*/*/program.relay")
    text = rng.choice([rng.choice(texts), _generated(rng.randrange(8)).astext()])
    return _with_other_tokens(text, rng, RELAY_TOKENS)


def relay_tree(rng):
    """Mutate the tree, so that most results parse and reach the type checker."""
    program = _generated(rng.randrange(8))
    nodes = list(program.module.walk())
    victim = rng.choice([node for node in nodes if isinstance(node, n.Expr | n.Pattern)])
    kind = n.Expr if isinstance(victim, n.Expr) else n.Pattern
    other = rng.choice([node for node in nodes if isinstance(node, kind)])

    def change(original, node):
        if original is not victim or node in program.module.functions.values():
            return node
        if isinstance(node, n.Var):
            types = list(program.types.values())
            return replace(node, annotation=rng.choice([None, rng.choice(types)]))
        if kind is n.Pattern:
            return rng.choice([other, n.Wildcard(), n.TuplePattern((node,))])
        wrapped = [n.Tuple((node, other)), n.Project(node, 1), n.RefRead(node), n.Call(node, ())]
        wrapped += [n.If(n.Constant.of(True), node, other), n.Function((), node), n.RefCreate(node)]
        return rng.choice([other, rng.choice(wrapped)])

    functions = {
        name: rewrite(function, change) for name, function in program.module.functions.items()
    }
    return listing(Module(functions, program.module.data_types)).text


def _attribute(rng, old):
    if isinstance(old, tuple) and old and rng.random() < 0.6:
        at = rng.randrange(len(old))
        return (*old[:at], rng.choice(INTEGERS), *old[at + 1 :])
    if type(old) in (int, float) and rng.random() < 0.6:
        return rng.choice(INTEGERS if type(old) is int else FLOATS)
    plain = rng.choice([*INTEGERS, *FLOATS, *WORDS])
    constant = n.Constant.of(rng.choice([*FLOATS, True, [1, 2], []]))
    return rng.choice([plain, plain, (plain,) * rng.randrange(5), ((plain,),), constant])


def _argument(rng, old):
    if isinstance(old, TupleType):
        return TupleType((*old.fields[1:], _argument(rng, old.fields[0])))
    at, extent = rng.randint(0, old.rank), rng.choice((0, 0, 1, 1, 5, ANY, 2**40))
    shapes = [(*old.shape[:at], extent, *old.shape[at + skip :]) for skip in (0, 1, 1)]
    shape = rng.choice([*shapes, (), old.shape[1:], (1,) * 32, old.shape])
    return TensorType(shape, rng.choice(DTYPES) if shape == old.shape else old.dtype)


def relay_call(rng):
    """Call one operator with ill-typed or extreme attributes, or with unusual arguments."""
    name = rng.choice(sorted(BUILT_IN))
    plan, known = rng.choice(_plans(name)), OPERATORS[name].attributes
    attrs, types, params = dict(plan.attrs), list(plan.args), []
    for _ in range(rng.choice((1, 1, 2))):
        if known and (not types or rng.random() < 0.7):
            key = rng.choice(list(known))
            attrs[key] = _attribute(rng, attrs.get(key, known[key].default))
        else:
            at = rng.randrange(len(types))
            types[at] = _argument(rng, types[at])

    def operand(type_):
        if isinstance(type_, TupleType):
            return n.Tuple(tuple(map(operand, components(type_))))
        params.append(n.Var("x", type_))
        return n.Local(params[-1])

    call = n.OpCall(name, tuple(map(operand, types)), attrs)
    return listing(Module({"main": n.Function(tuple(params), call)})).text


def relay_metadata(rng):
    (text,) = _texts("programs/relay-with-metadata/program.relay")
    code, marker, metadata = text.partition("#[metadata]")
    holder = document = json.loads(metadata)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            break
        holder = holder[key]
    old = str(holder[key])
    at = rng.randrange(len(old) + 1)
    values = [*INTEGERS, *FLOATS, *WORDS, [], {}, old[:at], *[f"{old[:at]}/{old[at + 1 :]}"] * 20]
    holder[key] = rng.choice(values)
    return f"{code}{marker}\n{json.dumps(document)}"


def _tvmscript(rng):
    texts = _texts("reports/*/*/program.py")
    return rng.choice([rng.choice(texts), module_of([rng.choice(CALLS)]).source])


def tvmscript_tokens(rng):
    return _with_other_tokens(_tvmscript(rng), rng, PYTHON_PARTS)


def tvmscript_tree(rng):
    tree = ast.parse(_tvmscript(rng))
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    named = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)} | callees
    parts = [node for node in ast.walk(tree) if isinstance(node, ast.expr) and node not in named]
    victim = rng.choice(parts)
    foreign = ast.parse(rng.choice(PYTHON_PARTS), mode="eval").body
    new = rng.choice([rng.choice(parts), foreign, foreign])

    class Swap(ast.NodeTransformer):
        def visit(self, node):
            return copy.deepcopy(new) if node is victim else self.generic_visit(node)

    return ast.unparse(Swap().visit(tree))


MUTATIONS = [relay_tokens, relay_tree, relay_call, relay_metadata, tvmscript_tokens, tvmscript_tree]


def mutant(mutation, seed):
    return mutation(random.Random(seed))


def is_accepted(text):
    """Check that the text is either rejected with a location or works in every view and run."""
    try:
        subject = kit.parse(text, "mutant")
    except kit.InputError as error:
        whole_text = "no @main|holds (no program|several)|no main|no public|Python script"
        assert re.search(rf"mutant:\d+|{whole_text}", str(error)), str(error)
        return False
    with contextlib.suppress(kit.InputError):
        subject.dot()
        if isinstance(subject, kit.Program):
            assert kit.Program.from_text(subject.typed_text()).same_as(subject)
            subject.ast()
        for inputs in subject.inputs():
            if reading := subject.reading_at(inputs):
                _check_soundness(reading, inputs)
        if isinstance(subject, kit.Program):
            subject.relax()
        elif isinstance(subject, TvmScriptModule):
            subject.respelled("0.19")
            subject.respelled()
    return True


def _check_soundness(program, inputs):
    """Every tensor that the reference computes has the type that the checker gave it."""
    pairs = ((type_.shape, inputs[name].shape) for name, type_ in program.input_types.items())
    extent = next((given[own.index(ANY)] for own, given in pairs if ANY in own), ANY)

    def observe(node, value):
        if isinstance(value, Tensor) and isinstance(type_ := program.types[node], TensorType):
            assert value.type == with_extent(type_, ANY, extent)

    evaluate(program, inputs, observe)
