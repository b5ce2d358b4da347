"""Typed edits of the IR, under predicates that need no TVM."""

import numpy as np
import pytest

import kit
from kit.formats.relay.edits.candidate import ProgramCandidate
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import DTYPES
from kit.reducer.search import Search
from kit.semantics.interpreter import evaluate

EVERYTHING = {"adt": 1, "closures": 1, "refs": 1, "recursion": 1, "motifs": 1, "dtypes": DTYPES}


def reduced(program, fails, inputs=None):
    """Each candidate must be a tree, and be well typed and defined when read from its text."""
    program = kit.parse(program) if isinstance(program, str) else program
    trials = []

    def tried(candidate):
        nodes = list(candidate.edit.module.walk())
        assert len(set(nodes)) == len(nodes)
        parsed = kit.Program.from_text(candidate.text)
        first, *_ = parsed.inputs(candidate.edit.input_sets)
        assert not evaluate(parsed, first).uncertainty
        trials.append(parsed)
        return fails(parsed, first)

    start = ProgramCandidate.of(program, program.inputs(inputs))
    search = Search(start, lambda candidates: next(filter(tried, candidates), None))
    search.finish()
    return search.best.typed, search.best.edit.input_sets, len(trials)


def calls(program):
    return [node.op for node in program.module.walk() if isinstance(node, n.OpCall)]


def having(*operators):
    return lambda program, _: set(operators) <= set(calls(program))


def nesting(outer, inner):
    def fails(program, _):
        around = (node for node in program.module.walk() if isinstance(node, outer))
        return any(isinstance(x, inner) for outer in around for x in list(walk(outer))[1:])

    return fails


def check_one_operator(seed, **settings):
    program = kit.generate(seed, **settings)
    culprit = calls(program)[seed % len(calls(program))]
    result, input_sets, trials = reduced(program, having(culprit))
    assert calls(result) == [culprit]
    assert (len(result.module.functions), len(input_sets), result.module.data_types) == (1, 1, {})
    assert trials <= 60


@pytest.mark.parametrize("seed", range(2))
def test_one_operator_is_found_wherever_it_stands(seed):
    check_one_operator(seed, ops=25, **EVERYTHING)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(102, 110))
def test_harsh_programs_reduce_through_valid_candidates_alone(seed):
    settings = {"ops": 30, "extremes": 0.5, "dynamic": 0.5, **EVERYTHING}
    check_one_operator(seed, **settings)
    program = kit.generate(seed, **settings)
    if nesting(n.Match, n.OpCall)(program, None):
        assert reduced(program, nesting(n.Match, n.OpCall))[0].summary.nodes <= 10


def test_a_match_loses_its_arms_patterns_and_data():
    text = """
    def @sum(%list: List[float32]) -> float32 {
      match (%list) { Cons(%a, Cons(%b, %rest)) => add(exp(%a), @sum(%rest)), Cons(%a, _) => %a, Nil => 0f }
    }
    def @main(%x: float32) { let %r = ref(%x); ref_write(%r, abs(%x)); @sum(Cons(%x, Cons(ref_read(%r), Nil))) }
    """  # noqa: E501
    result, _, _ = reduced(text, nesting(n.Match, n.OpCall))
    (match,) = (node for node in result.module.walk() if isinstance(node, n.Match))
    assert [type(arm.pattern) for arm in match.arms] == [n.Wildcard]
    assert result.summary.nodes == 5


def test_code_that_never_runs_or_is_never_read_can_be_the_trigger():
    text = """def @main(%x: Tensor[(3), float32]) {
      let %dead = tanh(%x);
      if (False) { erf(abs(%x)) } else { exp(negative(%x)) }
    }"""
    assert calls(reduced(text, having("erf"))[0]) == ["erf"]

    def has_dead_binding(program, _):
        used = {node.var for node in program.module.walk() if isinstance(node, n.Local)}
        return any(isinstance(x, n.Binding) and x.var not in used for x in program.module.walk())

    assert reduced(text, has_dead_binding)[0].summary.nodes == 2


def test_an_operand_becomes_an_input_with_its_value_and_shrinks_to_the_element_that_matters():
    def fails(program, inputs):
        seen = {}
        evaluate(program, inputs, seen.setdefault)
        roots = (x for x in seen if isinstance(x, n.OpCall) and x.op == "sqrt")
        return any((seen[root.args[0]].data == 49).any() for root in roots)

    text = "def @main(%x: Tensor[(3, 4), float32]) { sum(sqrt(multiply(%x, %x))) }"
    result, (inputs,), _ = reduced(text, fails, {"x": np.arange(12, dtype="float32").reshape(3, 4)})
    assert calls(result) == ["sqrt"]
    assert [array.tolist() for array in inputs.values()] == [49]


def test_no_candidate_divides_by_zero_or_runs_for_ever():
    text = """
    def @down(%n: int32) -> int32 { if (greater(%n, 0)) { @down(subtract(%n, 1)) } else { %n } }
    def @main(%x: int32) { divide(%x, add(abs(@down(%x)), 1)) }
    """
    result, _, _ = reduced(text, having("divide", "greater"), {"x": 3})
    assert sorted(calls(result)) == ["divide", "greater"]


def test_attributes_a_run_time_extent_and_odd_values_go():
    text = "def @main(%data: Tensor[(?, 4), float32]) { sum(%data, axis=[1], keepdims=True) }"
    result, (inputs,), _ = reduced(text, having("sum"))
    assert "(%x: float32) {\n  sum(%x)\n}" in result.astext()
    assert inputs == {"x": 1}
