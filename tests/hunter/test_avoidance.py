"""A hunt builds with the workaround from the start, once it has met a known fault."""

import pytest

import kit
from kit.hunter.avoidance import MetFault, avoiding, cheapest_build
from kit.hunter.checking import check
from kit.hunter.plan import HuntPlan
from kit.runner.case import Case
from kit.runner.faults.records import find_fault
from kit.runner.runner import Runner
from kit.runner.target_spec import TargetSpec
from tests.hunter.hunts import SMALL, contents

SIGNS = SMALL | {"pattern": "sign(%x)", "near_misses": 0, "style": "ordinary"}
COUNT = 40


@pytest.fixture(scope="module")
def hunt(tmp_path_factory):
    return kit.hunt(COUNT, tmp_path_factory.mktemp("signs") / "hunt.db", workers=1, **SIGNS)


def avoided(fault, target="llvm", met_on=("0.27", "llvm"), program=None, **options):
    case = Case.of(program or find_fault(fault).program(), None, lambda: None)
    spec = TargetSpec.of(kit.target(target, **options))
    return avoiding(spec, case, {MetFault(fault, *met_on)}).workarounds == (fault,)


def test_later_seeds_avoid_the_fault_but_some_still_meet_it(hunt):
    first = hunt.results().query("not stepped_around").set_index("seed")
    avoids = first.shortcut.str.contains("the workaround for unsigned-sign")
    assert list(first.verdict) == ["ok" if does else "error" for does in avoids]
    assert not avoids[:16].any()
    assert 16 < avoids[16:].sum() < COUNT - 16
    [finding] = hunt.findings()
    assert (finding.known, finding.count) == ("unsigned-sign", COUNT - avoids.sum())


@pytest.mark.slow
def test_the_builds_are_the_same_after_resuming_with_more_workers(hunt, tmp_path):
    kit.hunt(19, tmp_path / "hunt.db", workers=1, **SIGNS)
    assert contents(kit.hunt(COUNT, tmp_path / "hunt.db", workers=2, **SIGNS)) == contents(hunt)


def test_a_seeds_later_builds_avoid_what_its_first_build_met():
    plan = HuntPlan.of(**SIGNS | {"targets": ["llvm-quick", "llvm-fused"]})
    rows = [(row["target"], row["verdict"]) for row in check(plan, 0).results]
    assert rows == [("llvm-quick", "error"), ("llvm-quick", "ok"), ("llvm-fused", "ok")]


def test_a_hunt_with_a_baseline_avoids_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("def keep(module):\n    return module\n")
    targets = {"targets": ["llvm-quick", "llvm-fused"], "passes": f"{tmp_path}/mine.py:keep"}
    results = check(HuntPlan.of(**SIGNS | targets), 0).results
    assert [row["verdict"] for row in results if not row["stepped_around"]] == ["error"] * 2


def test_a_workaround_that_breaks_the_program_is_dropped():
    program = kit.parse("""
    def @main(%x: Tensor[(?, 4), float32], %i: Tensor[(?, 1), int32], %y: Tensor[(?, 1), float32]) {
      scatter_elements(%x, zeros_like(%i), %y, axis=-1)
    }""")
    case, spec = Case.of(program, None, lambda: None), TargetSpec.of(kit.target("llvm-quick"))
    met = {MetFault("scatter-smaller-indices", "0.27", "llvm")}
    assert avoiding(spec, case, met) != spec
    assert cheapest_build(Runner(), spec, case, met) == spec


def test_only_a_program_with_the_trigger_gets_the_workaround():
    assert avoided("unsigned-sign")
    assert not avoided("unsigned-sign", program=kit.parse("def @main(%x: int8) { sign(%x) }"))
    assert avoided("if-branch-storage")
    assert not avoided("if-branch-storage", program=find_fault("unsigned-sign").program())


def test_another_tvm_or_back_end_must_meet_the_fault_itself():
    assert avoided("unsigned-sign", "llvm-fused")
    assert not avoided("unsigned-sign", "c")
    assert not avoided("unsigned-sign", met_on=("0.25", "llvm"))


def test_no_pass_or_style_that_the_build_asks_for_is_left_out():
    assert not avoided("if-branch-storage", passes=["StaticPlanBlockMemory"])
    assert not avoided("closure-call-loses-type", style="local-functions")
