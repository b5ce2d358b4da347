import subprocess
import sys
from dataclasses import replace

import pytest

import kit
from kit.hunter.records import Status, Triage
from kit.hunter.store import Store
from kit.workers.host import family_cpu_seconds
from tests.hunter.records import PLAN, checked

ADD, EXP = ("operators", "add", "int8"), ("operators", "exp", "float32")


def seen(seed, cause, known=None, **fields):
    result = checked(seed)
    occurrence = replace(result.occurrences[0], cause=cause, known=known)
    return replace(result, occurrences=[occurrence], **fields)


@pytest.fixture
def store(tmp_path):
    store = Store.for_hunt(tmp_path / "$a$.db", PLAN | {"seed": 10})
    first = [seen(10, "sign", "unsigned-sign", coverage={ADD: 1}), seen(11, "a crash")]
    store.record(first, 30, 60)
    store.record([seen(12, "a crash", coverage={ADD: 1}, changes={"FuseOps": False})], 45, 90)
    store.record([seen(13, "a hang", coverage={EXP: 2}, changes={"FuseOps": True})], 60, 120)
    return store


def test_each_fault_and_each_thing_reached_counts_from_when_it_was_first_seen(store):
    assert kit.Hunt(store.path).progress().to_dict("list") == {
        "programs": [2, 3, 4],
        "seconds": [30, 45, 60],
        "cpu_seconds": [60, 90, 120],
        "faults": [2, 2, 3],
        "new_faults": [1, 1, 2],
        "operator_dtypes": [1, 1, 2],
        "construct_contexts": [0, 0, 0],
        "passes": [0, 0, 1],
        "framework_operators": [0, 0, 0],
    }


def test_a_failure_that_did_not_come_again_is_no_fault(store):
    hang = seen(13, "a hang")
    triage = Triage(Status.NOT_REPRODUCED, hang.occurrences[0], hang.text, hang.nodes)
    store.record_triage(4, triage)
    assert kit.Hunt(store.path).progress().faults.tolist() == [2, 2, 2]


def test_hunts_share_a_panel_for_each_thing_that_one_of_them_reached(store, tmp_path):
    other = Store.for_hunt(tmp_path / "b.db", PLAN)
    other.record([checked(0)], 10, 30)
    figure = kit.plot_hunts(store.path, kit.Hunt(other.path))
    titles = [axes.get_title() for axes in figure.axes]
    assert titles[:3] == ["distinct faults", "new faults", "operator-dtype pairs"]
    assert titles[3:] == ["passes that changed a program"]
    lines = [line.get_xydata().tolist() for line in figure.axes[0].get_lines()]
    assert lines == [[[0, 0], [1, 2], [1.5, 2], [2, 3]], [[0, 0], [0.5, 1]]]
    assert r"\$a\$.db" in figure.legends[0].get_texts()[0].get_text()


def test_a_hunt_whose_cpu_time_is_partly_unknown_is_plotted_against_another_cost(store):
    assert store.cpu_seconds() == 120
    store.record([checked(14)], 75)
    assert store.cpu_seconds() is None
    with pytest.raises(kit.InputError, match=r'no CPU times.*x="seconds"'):
        kit.plot_hunts(store.path)
    (line,) = kit.plot_hunts(store.path, x="programs").axes[0].get_lines()
    assert list(line.get_xdata()) == [0, 2, 3, 4, 5]


def test_what_cannot_be_plotted_is_refused(store, tmp_path):
    with pytest.raises(kit.InputError, match="each as its own argument"):
        kit.plot_hunts([store.path])
    with pytest.raises(kit.InputError, match="x must be one of"):
        kit.plot_hunts(store.path, x="cpu")
    with pytest.raises(kit.InputError, match="no programs yet"):
        kit.plot_hunts(Store.for_hunt(tmp_path / "empty.db", PLAN).path)


PARENT = """
import subprocess, sys
subprocess.run([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.3: pass"])
print(flush=True)
input()
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="Only Linux reports the time of ended children."
)
def test_cpu_time_includes_a_child_that_has_ended():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        parent.stdout.readline()
        seconds = family_cpu_seconds(parent.pid)
        parent.communicate(b"\n")
    assert seconds > 0.25
    assert family_cpu_seconds(parent.pid) == 0
