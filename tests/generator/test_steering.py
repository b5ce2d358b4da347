import numpy as np
import pytest

import kit
from kit import ops
from kit.generator.rules.motifs import MOTIFS
from kit.generator.settings import CONSTRUCTS
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.traverse import walk

STRAIGHT = dict.fromkeys(CONSTRUCTS, 0)


def operators(program):
    return [node.op for node in program.module.walk() if isinstance(node, n.OpCall)]


def policy_forcing(**answers):
    class Forcing(kit.RandomPolicy):
        def weight(self, question, option):
            wanted = answers.get(question.topic, option) == option
            return super().weight(question, option) * (1 if wanted else 1e-9)

    return Forcing


def with_motif(name):
    settings = STRAIGHT | {"motifs": 1, "ops": 6, "returns": "Tensor[(3, 2), float32]"}
    return kit.generate(1, policy=policy_forcing(motif=name), **settings)


@pytest.mark.parametrize("name", MOTIFS)
def test_each_motif_runs_correctly_on_tvm(name):
    assert list(kit.run(with_motif(name), "llvm-quick", timed=False).verdict)[-1] == "ok"


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("matmul chain", "R.matmul", 2),
        ("parallel matmuls", "R.matmul", 2),
        ("permute with concat", "R.permute_dims", 2),
        ("reshape chain", "R.reshape", 3),
        ("checked cast", "R.match_cast", 1),
    ],
)
def test_motifs_survive_lowering_to_relax(name, text, count):
    assert with_motif(name).relax().count(text) >= count


def test_motifs_appear_in_every_context():
    places = set()

    class Watching(kit.RandomPolicy):
        def choose(self, question):
            if question.topic == "motif":
                places.add(question.place)
            return super().choose(question)

    for seed in range(15):
        kit.generate(
            seed, policy=Watching, motifs=1, ops=50, input_sets=1, adt=1, closures=1, branches=1
        )
    assert places == {"top level", "branch", "arm", "function"}


def test_extremes_generate_empty_tensors_and_dtype_limits():
    programs = [kit.generate(seed, extremes=1, dtypes=["int8"], **STRAIGHT) for seed in range(40)]
    arrays = [a for program in programs for inputs in program.input_sets for a in inputs.values()]
    assert {-128, 127} <= set(np.concatenate([array.ravel() for array in arrays]).tolist())
    types = {type_ for program in programs for type_ in program.types.values()}
    assert any(isinstance(type_, t.TensorType) and type_.size == 0 for type_ in types)
    nodes = [node for program in programs for node in program.module.walk()]
    assert all(node.type.size for node in nodes if isinstance(node, n.Constant))


def test_an_empty_constant_is_emitted_as_zeros():
    settings = {"extremes": 1, "ops": 4, "families": ["arithmetic"], "input_sets": 1}
    program = kit.generate(0, returns="Tensor[(0, 2), int8]", **settings)
    assert "zeros" in operators(program)
    constants = [node for node in program.module.walk() if isinstance(node, n.Constant)]
    assert all(constant.type.size for constant in constants)


def test_an_operator_is_avoided_on_every_dtype_or_on_one():
    def pairs(**settings):
        coverage = kit.Coverage()
        for seed in range(12):
            coverage.add(kit.generate(seed, families="arithmetic", input_sets=1, **settings))
        return set(coverage.operators)

    wanted = {("minimum", "int32"), ("minimum", "float32"), ("mod", "float32")}
    assert wanted <= pairs(motifs=0)
    left = pairs(motifs=0, avoid=["minimum:int32", "mod"])
    assert wanted & left == {("minimum", "float32")}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("sing", "did you mean sin"),
        ("sign:u8", "unknown dtype 'u8'"),
        ("take:indices=u8", "unknown dtype 'u8'"),
        ("nn.pad:mode=edge", "no input or attribute 'mode'; it has .*pad_mode"),
    ],
)
def test_avoid_rejects_unknown_names(entry, message):
    with pytest.raises(kit.InputError, match=message):
        kit.generate(avoid=entry)


def test_calls_are_avoided_by_an_attribute_or_by_the_dtype_of_an_input():
    def seen(operator, family, describe, **settings):
        policy = policy_forcing(operator=operator)
        settings |= STRAIGHT | {"families": family, "motifs": 0, "input_sets": 1}
        programs = [kit.generate(seed, policy=policy, **settings) for seed in range(8)]
        return {
            describe(call, program)
            for program in programs
            for call in program.module.walk()
            if isinstance(call, n.OpCall) and call.op == operator
        }

    pads = "nn.pad", "slicing", lambda call, _: call.attrs.get("pad_mode", "constant")
    assert seen(*pads) == {"constant", "edge", "reflect"}
    assert seen(*pads, avoid=["nn.pad:pad_mode=edge", "nn.pad:pad_mode=constant"]) == {"reflect"}
    searches = "argmax", "reduction", lambda call, program: program.types[call.args[0]].dtype
    assert "float32" in seen(*searches, returns="int32")
    assert seen(*searches, returns="int32", avoid="argmax:data=float32") == {"int32"}


def test_avoiding_aliases_makes_arms_return_fresh_tensors():
    def aliases(**settings):
        programs = (
            kit.generate(seed, adt=1, ops=8, input_sets=1, **settings) for seed in range(10)
        )
        return sum(
            isinstance(node.body, n.Local) and isinstance(program.types[node.body], t.TensorType)
            for program in programs
            for name, function in program.module.functions.items()
            if name not in program.prelude_functions
            for node in walk(function)
            if isinstance(node, n.Arm)
        )

    assert aliases() > 0 == aliases(avoid="aliases_in_arms")


def test_a_seed_gives_one_program_at_every_scale():
    for seed in range(8):
        small, large = (kit.generate(seed, scale=scale, input_sets=1) for scale in (11, 1100))
        assert kit.parse(small.astext().replace("[(11", "[(1100")).same_as(large)
        assert large.input_sets[0]["x"].shape[0] == 1100


@pytest.mark.parametrize("seed", range(3))
def test_one_build_serves_every_run_time_extent(seed):
    program = kit.generate(seed, dynamic=1, closures=1, ops=8)
    assert program.input_types["x"].shape[0] == t.ANY
    assert len({len(inputs["x"]) for inputs in program.input_sets}) == 4
    assert list(kit.run(program, "llvm-quick", timed=False).verdict)[-1] == "ok"


@pytest.mark.parametrize(
    "type_",
    [
        "bool",
        "(Tensor[(2, 0), int8], (float64,))",
        "List[int32]",
        "fn (int32) -> ref(bool)",
        f"fn ({', '.join(['int32'] * 7)}) -> int32",
    ],
)
def test_a_program_of_a_given_type(type_):
    for seed in range(5):
        assert str(kit.generate(seed, returns=type_).signature.result) == type_


@pytest.mark.parametrize(
    "type_", ["Tensor[(2)]", "Lisp[int32]", "Tensor[(?), int8]", "Tensor[(10007), int8]"]
)
def test_a_bad_return_type_is_refused(type_):
    with pytest.raises(kit.InputError, match="returns must"):
        kit.generate(returns=type_)


def test_the_coverage_policy_covers_more():
    plain, guided = kit.Coverage(), kit.Coverage()
    for seed in range(40):
        settings = {"dtypes": t.DTYPES, "input_sets": 1}
        plain.add(kit.generate(seed, **settings))
        guided.add(kit.generate(seed, policy=guided.policy, **settings))
    assert len(guided.operators) > 1.2 * len(plain.operators)
    assert len(guided.nestings) >= len(plain.nestings)


def test_coverage_counts_each_construct_in_its_place():
    coverage = kit.Coverage()
    coverage.add(kit.parse("def @main(%x: int8) { if (%x < %x) { -%x } else { (%x,).0 } }"))
    assert set(coverage.operators) == {("less", "bool"), ("negative", "int8")}
    assert set(coverage.nestings) == {
        ("if", "top level"),
        ("operator", "top level"),
        ("operator", "branch"),
        ("tuple", "branch"),
        ("projection", "branch"),
    }


def test_the_coverage_plot_has_every_operator():
    coverage = kit.Coverage()
    coverage.add(kit.generate(1))
    labels = {
        label.get_text()
        for axes in kit.plot_coverage(coverage).axes
        for label in axes.get_xticklabels()
    }
    assert labels >= {*ops.OPERATORS, "match"}


def test_nested_constructors_can_be_avoided():
    def most_in_a_pattern(**settings):
        programs = (kit.generate(seed, adt=1, input_sets=1, **settings) for seed in range(8))
        return max(
            sum(isinstance(part, n.ConstructorPattern) for part in walk(node.pattern))
            for program in programs
            for node in walk(program.main)
            if isinstance(node, n.Arm)
        )

    assert most_in_a_pattern() > 1 == most_in_a_pattern(avoid="nested_constructors")
