"""What a gate's store amounts to."""

from dataclasses import replace

import pytest

import kit
from kit.cli.hunts import exit_status
from kit.hunter.records import (
    Activity,
    Occurrence,
    Provenance,
    SeedResult,
    Slowdown,
    Status,
    Triage,
)
from kit.hunter.runs import HuntRun, RunPhase
from kit.hunter.store import Store
from kit.runner.target_spec import TargetSpec

SPEC = TargetSpec("llvm", "0.27", "0.27.0")
TEXT = "def @main(%x: int32) { %x }"
PLAN = {
    "seed": 0,
    "against": {"tvm": "0.26", "version": "0.26.0"},
    "fingerprints": {"0.27": "patched", "0.26": "stock"},
}


@pytest.fixture
def store(tmp_path):
    store = Store.for_hunt(tmp_path / "gate.db", PLAN)
    store.record_run(HuntRun(9, None, phase=RunPhase.DONE))
    return store


def add(store, *provenances, baseline_verdict="ok", **fields):
    result = {"target": "llvm", "options": "", "verdict": "crash", "message": ""}
    result |= {"stepped_around": False, "baseline_verdict": baseline_verdict}
    seen = [Occurrence("a cause", SPEC, "crash", "run", "", None, kind) for kind in provenances]
    store.record([SeedResult(store.extent()[0], {}, TEXT, 2, [result], seen, **fields)], 1.0)


def examine(store, status, provenance=Provenance.NEW):
    number, _, text, _, occurrence = store.to_triage("a cause", provenance)
    store.record_triage(number, Triage(status, occurrence, text, 2))


def report_of(store):
    return kit.Hunt(store.path).comparison()


def test_a_flaky_failure_is_only_listed_and_does_not_hide_a_steady_one(store):
    add(store, Provenance.SHARED)
    assert report_of(store).light == "green"
    add(store, Provenance.NEW)
    assert report_of(store).light == "incomplete"
    examine(store, Status.FLAKY)
    report, hunt = report_of(store), kit.Hunt(store.path)
    assert (report.light, hunt.findings(), hunt.tally().findings) == ("green", [], 0)
    assert report.sections == {"Too flaky to tell": ["a cause (1 program, such as seed 1)"]}
    add(store, Provenance.NEW)
    assert report_of(store).light == "incomplete"
    examine(store, Status.CONFIRMED)
    assert (report_of(store).light, report_of(store).flaky) == ("red", [])
    assert [finding.count for finding in hunt.findings()] == [2]


@pytest.mark.parametrize("phase", [RunPhase.STOPPED, RunPhase.FAILED, RunPhase.HUNTING])
def test_an_unfinished_gate_is_not_green(store, phase):
    add(store)
    assert exit_status(kit.Hunt(store.path)) == 0
    store.record_run(HuntRun(9, None, phase=phase))
    assert (report_of(store).light, exit_status(kit.Hunt(store.path))) == ("incomplete", 4)


@pytest.mark.parametrize("fields", [{"baseline_verdict": "crash"}, {"kit_bug": "Traceback"}])
def test_a_gate_that_could_not_compare_is_not_green(store, fields):
    add(store, Provenance.SHARED, **fields)
    assert report_of(store).light == "incomplete"


def test_a_patch_that_takes_an_operator_away_is_not_green(store):
    add(store)
    add(store, Provenance.DROPPED)
    assert (report_of(store).light, exit_status(kit.Hunt(store.path))) == ("incomplete", 4)


def test_an_example_is_exported_without_the_operators_that_it_uses(store, tmp_path):
    text = "def @main(%x: int32) { registered_elsewhere(%x) }"
    seen = Occurrence("a cause", SPEC, "crash", "run", "", None, Provenance.UNCOMPARED)
    store.record([SeedResult(0, {}, text, 2, [], [seen])], 1.0)
    kit.Hunt(store.path).export(tmp_path / "out")
    assert (tmp_path / "out/uncompared/seed-0.relay").read_text() == text


@pytest.mark.parametrize("pattern", [[], ["%a - %a"]])
def test_a_pattern_is_advised_only_if_none_was_given(tmp_path, pattern):
    plan = {"seed": 0, "targets": [{"passes": ["FoldConstant"]}], "settings": {"pattern": pattern}}
    add(store := Store.for_hunt(tmp_path / "hunt.db", plan), changes={"FoldConstant": False})
    (warning,) = kit.Hunt(store.path).warnings()
    assert ("Give an expression" in warning) == (not pattern)


def test_a_hunt_is_not_green_until_its_own_pass_has_changed_a_program(tmp_path):
    sources = {"mine.py": {"module": "mine", "files": {}}}
    plan = {"seed": 0, "targets": [{"passes": ["mine.py:Mine"]}], "sources": sources}
    store = Store.for_hunt(tmp_path / "own.db", plan)
    store.record_run(HuntRun(9, None, phase=RunPhase.DONE))
    for has_changed, light in ((False, "incomplete"), (True, "green")):
        add(store, changes={"mine.py:Mine": has_changed})
        assert report_of(store).light == light
    assert "Programs changed: mine.py:Mine 1 of 2." in kit.Hunt(store.path)._repr_html_()


def test_fixes_and_slowdowns_are_reported_once_confirmed_and_fail_nothing(store, tmp_path):
    slowdowns = [Slowdown(0, activity, SPEC, 300, 100) for activity in Activity]
    add(store, Provenance.FIXED, slowdowns=slowdowns)
    assert (report_of(store).fixed, report_of(store).slower) == ([], [])
    examine(store, Status.CONFIRMED, Provenance.FIXED)
    for activity in Activity:
        _, suspected = store.to_retime(activity, 1)
        store.record_slowdown(replace(suspected, is_confirmed=activity is Activity.RUN))
        assert store.to_retime(activity, 1) is None
    assert report_of(store).light == "green"
    assert report_of(store).sections == {
        "Fixed": ["a cause (1 program, such as seed 0)"],
        "Slower": ["Seed 0 takes 3.0× as long to run on llvm: 100 ms → 300 ms"],
    }
    kit.Hunt(store.path).export(out := tmp_path / "out")
    assert {path.parent.name for path in out.glob("*/seed-0.relay")} == {"fixed", "slower"}


@pytest.mark.parametrize("name", PLAN["fingerprints"])
def test_a_store_is_refused_once_either_tvm_has_changed(store, name):
    with pytest.raises(kit.InputError, match=f"another build of TVM {name}"):
        Store.for_hunt(store.path, PLAN | {"fingerprints": PLAN["fingerprints"] | {name: "new"}})
