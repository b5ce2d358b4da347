"""Real Relay reads what the kit prints, and the kit reads what real Relay prints."""

import numpy as np
import pytest

import kit
from kit.semantics.comparison import compare_outputs
from kit.semantics.inputs import input_sets_for
from kit.semantics.interpreter import evaluate
from tests.backends.real_relay import ask, type_differences
from tests.semantics.prelude_cases import CASES, text_for

pytestmark = [pytest.mark.other_tvm, pytest.mark.usefixtures("real_relay")]

FORMS = {
    "typed": [],
    "a-normal": ["ToANormalForm"],
    "graph": ["ToGraphNormalForm"],
    "fused": ["SimplifyInference", "FuseOps"],
}
each_form = pytest.mark.parametrize("form", FORMS)


def assert_read_back(program, form):
    read = kit.parse(ask(program, "printed", passes=FORMS[form]))
    # Use only the first seeded set, since later ones may have uncertain elements.
    for inputs in program.input_sets or input_sets_for(program)[:1]:
        given = dict(zip(read.input_types, map(inputs.get, program.input_types), strict=True))
        outputs = [output.data for output in evaluate(read, given).outputs]
        comparison = compare_outputs(evaluate(program, inputs), outputs)
        assert comparison.verdict == "ok", f"{program.name}: {comparison}"


def test_relay_infers_the_same_types():
    for seed in range(30):
        count, differences = type_differences(kit.generate(seed, adt=1, refs=0.5, closures=1))
        assert (count > 0, differences) == (True, [])


@each_form
def test_kit_reads_generated_programs_as_relay_prints_them(form):
    # ToGraphNormalForm drops writes to refs, and leaves a local recursive function unbound.
    settings = {"refs": 0, "recursion": 0} if form == "graph" else {}
    for seed in range(25):
        assert_read_back(kit.generate(seed, **settings), form)


@pytest.mark.parametrize("form", ["typed", "a-normal", "fused"])
def test_kit_reads_samples_as_relay_prints_them(sample, form):
    assert_read_back(kit.load(sample / "program.relay"), form)


def test_attributes_that_relay_prints_as_metadata():
    text = """def @main(%x: Tensor[(2, 3), int32]) {
      let %picks = zeros(shape=[2, 3], dtype="int32");
      (cumsum(%x), cumprod(%x, axis=0, dtype="int64", exclusive=True),
       scatter_elements(%x, %picks, %x, axis=-1, reduction="add"))
    }"""
    assert_read_back(kit.parse(text), "typed")


def test_graph_binding_that_relay_prints_after_its_use():
    text = """def @main(%x: int32) {
      let %shared = negative(%x);
      let %f = fn (%y: int32) { %y + %shared };
      let %early = abs(%shared);
      %f(%early)
    }"""
    assert_read_back(kit.parse(text), "graph")


def with_relays_prelude(text, full):
    any_program = kit.parse("def @main() { 0 }")
    return kit.parse(ask(any_program, "printed_with_prelude", text=text, full=full))


@pytest.mark.parametrize("name", CASES)
def test_relays_own_prelude_gives_the_same_results(name):
    program = with_relays_prelude(text_for(name), full=False)
    (parameter,) = program.input_types
    outputs = evaluate(program, {parameter: np.array(1, "int32")}).outputs
    assert [int(output.data) for output in outputs] == CASES[name][1]


def test_the_full_prelude_does_not_stop_a_program():
    program = with_relays_prelude(text_for("map"), full=True)
    table = kit.run(program, ["llvm-quick", "relay-interpreter", "relay-vm"], timed=False)
    assert list(table.groupby("target").verdict.last()) == ["ok"] * 3
