"""Whose failure it is: a build and its baseline, on real TVM."""

import json

import pytest

import kit
from kit.hunter.baselines import HuntBaseline
from kit.hunter.checking import extra_sets_for, runner_for
from kit.hunter.comparing import _blamed, compared_occurrences
from kit.hunter.following import followed_occurrences
from kit.hunter.occurrences import IsolatedFailure
from kit.hunter.plan import HuntPlan
from kit.hunter.records import SeedResult
from kit.hunter.rounds import in_rounds
from kit.hunter.store import Store
from kit.runner.case import Case
from kit.runner.faults.records import find_fault
from tests.hunter.hunts import SMALL_OPTIONS, run_command
from tests.hunter.own_passes import write_passes
from tests.workers.own_builds import copy_of_tvm, set_bug

pytestmark = pytest.mark.slow

WIDENS, SIGN = "known fault integer-mean-widens", "known fault unsigned-sign"


@pytest.fixture(scope="module", autouse=True)
def closing_workers():
    yield
    runner_for(HuntPlan.of()).pool.close()


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    return write_passes(tmp_path_factory.mktemp("passes"))


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    set_bug(folder := copy_of_tvm(tmp_path_factory.mktemp("patched")), True)
    return folder


@pytest.fixture
def patched(copy, monkeypatch):
    """The default TVM is one in which `negative` returns its operand."""
    monkeypatch.setenv("PYTHONPATH", str(copy))
    return copy


def case_of(body, dtype="int32", x=(3, 5)):
    program = kit.parse(f"def @main(%x: Tensor[(2), {dtype}]) {{ {body} }}")
    return Case.of(program, {"x": list(x)}, lambda: None)


def compared(plan, case):
    runner, (spec,) = runner_for(plan), plan.specs
    asked = runner.rows(case, spec.target)[0]
    found = compared_occurrences(runner, case, spec, asked, plan.baseline, True)
    return {(occurrence.provenance, occurrence.cause) for occurrence in found}


@pytest.mark.parametrize(
    ("names", "body", "dtype", "wanted"),
    [
        (["negates"], "mean(%x - %x)", "int32", {("shared", WIDENS)}),
        (["negates"], "%x - %x", "uint8", {("exposed", SIGN)}),
        (["adds"], "sign(%x) - %x", "uint8", {("shared", SIGN), ("new", "adds")}),
        (["adds", "negates"], "%x - %x", "int32", {("new", "adds")}),
        (["raises"], "mean(%x)", "int32", {("new", "raises")}),
    ],
)
def test_an_own_pass_is_blamed_only_for_its_own_failures(passes, names, body, dtype, wanted):
    plan = HuntPlan.of(passes=[f"{passes}:{name}" for name in names])
    found = compared(plan, case_of(body, dtype))
    assert {(kind, cause.removeprefix("the own pass mine.py:")) for kind, cause in found} == wanted


@pytest.mark.parametrize(
    ("name", "status"), [("adds_once", "not reproduced"), ("raises_variously", "confirmed")]
)
def test_a_failure_must_come_again_but_may_change(passes, tmp_path, name, status):
    plan = HuntPlan.of(passes=[f"{passes}:{name}(counter='{tmp_path / 'counter'}')"])
    runner, target, case = runner_for(plan), plan.specs[0].target, case_of("%x - %x")
    (tmp_path / "counter").write_text("")
    wanted = runner.attempt(case, target, target.build).signature
    assert wanted.verdict.is_fault
    assert in_rounds(runner, case, target, HuntBaseline(), wanted).status == status


def test_a_gate_compares_each_failure_of_a_program_alone(patched):
    plan = HuntPlan.of("llvm-quick", against="0.27")
    assert compared(plan, case_of("mean(%x)")) == {("shared", WIDENS)}
    wrong = "Relax: a wrong value, from negative"
    assert compared(plan, case_of("mean(-%x)")) == {("new", wrong)}
    assert compared(plan, case_of("-%x", "uint8", [0, 0])) == {("fixed", SIGN)}
    # The baseline does not even build it, but would be right with the workaround.
    assert compared(plan, case_of('(-%x, -cast(%x, dtype="int8"))', "uint8")) >= {("new", wrong)}


def test_a_known_fault_that_the_baseline_lacks_is_a_regression(patched):
    plan = HuntPlan.of("llvm-quick", tvm="0.27", against="PYTHONPATH")
    assert compared(plan, case_of("-%x", "uint8", [0, 0])) == {("new", SIGN)}


def test_a_fault_in_a_pass_that_the_baseline_has_too_is_never_blamed_on_the_patch(patched):
    plan = HuntPlan.of("llvm", tvm="0.27", against="PYTHONPATH")
    case = Case.of(kit.load(find_fault("if-branch-storage").program_path), None, lambda: None)
    runner, (spec,) = runner_for(plan), plan.specs
    failure = IsolatedFailure(spec, runner.rows(case, spec.target)[0], "if-branch-storage")
    assert _blamed(runner, case, failure, plan.baseline, False).provenance == "exposed"


def test_a_gate_follows_the_patch_to_a_bug_that_the_program_hides(patched, tmp_path):
    plan = HuntPlan.of("llvm-quick", against="0.27", reduce=False)
    hiding, untouched = case_of("abs(-%x)"), case_of("abs(%x)")
    assert compared(plan, hiding) == set()
    assert list(followed_occurrences(runner_for(plan), untouched.program, 0, plan)) == []
    found = list(followed_occurrences(runner_for(plan), hiding.program, 0, plan))
    store = Store.for_hunt(tmp_path / "gate.db", plan.record())
    store.record([SeedResult(0, {}, hiding.program.astext(), 4, occurrences=found)], 1)
    (finding,) = kit.Hunt(store.path).findings()
    assert finding.text == store.to_triage(finding.cause).text
    assert {"negative", "abs"} & finding.program.constructs == {"negative"}
    assert kit.run(finding.program, finding.target, timed=False).verdict[0] == "mismatch"


def test_a_gate_adds_the_seeded_input_sets():
    program = kit.generate(0, ops=3, input_sets=1)
    assert extra_sets_for(program, kit.Settings(), is_gate=True)
    assert not extra_sets_for(program, kit.Settings(), is_gate=False)


def test_a_regression_is_reduced_and_turns_the_gate_red(patched, tmp_path):
    store, out = tmp_path / "gate.db", tmp_path / "out"
    options = [word.replace("uint8", "int32") for word in SMALL_OPTIONS if word != "--no-reduce"]
    gate = ("hunt", "--count", 1, "--store", store, "--against", "0.27", "--workers", 1)
    gate += (*options, "--pattern", "negative(%x)")
    assert run_command(*gate, "--max-findings", 1).returncode == 1
    listing = json.loads(run_command("findings", "--store", store, "--json", "--out", out).stdout)
    (finding,) = listing["findings"]
    assert (listing["programs"], listing["comparison"]["light"]) == (1, "red")
    assert (finding["status"], finding["target"]) == ("confirmed", "llvm")
    assert finding["nodes"] <= 3
    assert list(finding["versions"].values()) == ["mismatch", "ok"]
    assert json.loads((out / "comparison.json").read_text()) == listing["comparison"]
    assert kit.Hunt(store).keywords()["against"] == "0.27"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"against": "0.27"}, "both the build to test and the baseline"),
        ({"against": "0.3"}, "There is no TVM '0.3'"),
        ({"max_findings": 0}, "max_findings must be"),
        ({"max_findings": 1, "examine": False}, "must be examined"),
    ],
)
def test_a_bad_gate_makes_no_store(tmp_path, keywords, message):
    with pytest.raises(kit.InputError, match=message):
        kit.hunt(1, tmp_path / "gate.db", **keywords)
    assert list(tmp_path.iterdir()) == []
