"""The widgets stay responsive when a program never ends or needs a terabyte."""

import threading

import pytest

import kit
from kit import limits
from kit.semantics.budget import Budget
from tests.limits.oversized import TERABYTE, main_of
from tests.ui.messages import ask

pytestmark = pytest.mark.slow

LOOP = "def @loop(%a: int32) -> int32 { @loop(%a) }"
ENDLESS = main_of("let %early = %x * 0; let %late = @loop(%x); %late + %early", LOOP)
ENDLESS_RELAX = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "int32")) -> R.Tensor((2,), "int32"):
        y = Module.main(x)
        return y
"""


class Reference:
    """Blocks every run at its first call until it is released, to simulate a long run."""

    def __init__(self, check_time):
        self.running, self.released, self.stopped = (threading.Event() for _ in range(3))
        self._check_time = check_time

    def check_time(self, budget):
        assert threading.current_thread() is not threading.main_thread(), "the kernel would freeze"
        self.running.set()
        try:
            while not self.released.wait(0.01):
                self._check_time(budget)
        except Exception:
            self.stopped.set()
            raise


@pytest.fixture
def reference(monkeypatch):
    held = Reference(Budget.check_time)
    monkeypatch.setattr(Budget, "check_time", lambda budget: held.check_time(budget))
    monkeypatch.setattr(limits, "CLICK_SECONDS", 0)
    monkeypatch.setattr(limits, "STEPS", 2000)
    yield held
    held.released.set()


def click(widget, name):
    parts = widget.viewer._diagram.parts.values()
    key = next(part.key for part in parts if getattr(part, "name", "") == name)
    ask(widget.viewer, "select", key=key)
    assert widget.banner.problem == {}
    return shown_value(widget)


def shown_value(widget):
    return widget.viewer.inspection["facts"][-1][1]


def test_a_click_returns_at_once_and_its_value_follows(reference):
    explorer = kit.explorer(kit.parse(ENDLESS))
    assert "still computing" in click(explorer, "%late")
    explorer.viewer.dim = True
    assert explorer.viewer.idle == []

    refreshed = threading.Event()
    explorer.viewer.observe(lambda _: refreshed.set(), "idle")
    reference.released.set()
    assert refreshed.wait(60)
    assert "did not finish in 2,000 steps" in shown_value(explorer)
    assert click(explorer, "%early") == "0"


@pytest.mark.parametrize(("text", "name"), [(ENDLESS, "%late"), (ENDLESS_RELAX, "y")], ids=[1, 2])
def test_a_run_for_a_click_ends_when_another_program_is_pasted(reference, text, name):
    reproducer = kit.reproducer(text)
    reproducer.wait()
    assert "still computing" in click(reproducer, name)
    assert reference.running.wait(60)
    ask(reproducer.report_panel, "paste", text=main_of("%x"))
    reproducer.wait()
    assert reference.stopped.wait(60)


def test_stop_reaches_the_reference_in_the_explorer(reference):
    explorer = kit.explorer(kit.parse(ENDLESS))
    ask(explorer.run_panel, "run")
    assert reference.running.wait(60)
    ask(explorer.run_panel, "stop")
    explorer.wait()
    assert reference.stopped.is_set()
    assert (explorer.banner.problem, explorer.run_panel.running) == ({}, False)


@pytest.mark.parametrize("text", [ENDLESS, ENDLESS_RELAX], ids=["Relay", "TVMScript"])
def test_stop_reaches_the_reference_in_the_reproducer(reference, text):
    reproducer = kit.reproducer(text)
    reproducer.wait()
    ask(reproducer.report_panel, "reproduce")
    assert reproducer.banner.problem == {}
    assert reference.running.wait(60)
    ask(reproducer.report_panel, "stop")
    reproducer.wait()
    assert reference.stopped.is_set()
    assert (reproducer.banner.problem, reproducer.survey_panel.running) == ({}, False)


@pytest.mark.parametrize(
    "text",
    [
        main_of(f"let %y = broadcast_to(%x, shape=[{TERABYTE}]); %y"),
        main_of("let %y = abs(%x); %y", params=f"%x: Tensor[({TERABYTE}), int8]"),
    ],
    ids=["result", "input"],
)
def test_a_terabyte_is_drawn_and_its_value_is_the_reason(text, monkeypatch):
    monkeypatch.setattr(limits, "CLICK_SECONDS", 60)
    assert "too large" in click(kit.explorer(kit.parse(text)), "%y")
