"""How long a widget's messages last."""

import threading

import pytest
import traitlets

import kit
from kit.errors import InputError
from kit.ui.base import message
from kit.ui.base.panel import Banner, Panel
from tests.hunter.hunts import wait_until
from tests.ui.messages import ask


class Desk(Panel):
    automatic = frozenset({"width"})
    width = traitlets.Int().tag(sync=True)
    choice = traitlets.Int().tag(sync=True)

    def __init__(self):
        super().__init__(Banner())
        self.actions |= {"do": lambda what: what(), "start": lambda work: self.tasks.start(work)}


@pytest.fixture
def desk():
    return Desk()


def texts(panel):
    return [shown["text"] for shown in panel.banner.messages]


def fail(*_):
    raise InputError("It failed.")


def fail_in_the_background(desk):
    ask(desk, "start", work=fail)
    desk.wait()


def test_a_message_goes_when_the_user_acts_but_not_when_the_view_does(desk):
    for what in (fail, lambda: desk.banner.tell("It worked.")):
        ask(desk, "do", what=what)
        desk.set_state({"width": desk.width + 1})
        assert len(texts(desk)) == 1
        desk.set_state({"choice": desk.choice + 1})
        assert texts(desk) == []


def test_ticking_a_target_ends_the_complaint_that_none_is_chosen():
    explorer = kit.explorer(kit.example("counter"), targets=[])
    ask(explorer.run_panel, "run")
    assert "No target is chosen" in explorer.banner.problem["message"]
    explorer.targets_panel.set_state({"ticked": ["llvm"]})
    assert explorer.banner.messages == []


def test_a_task_is_said_to_be_in_progress_only_while_it_is(desk):
    finished = threading.Event()
    desk.tasks.start(lambda task: finished.wait(60), name="A run")
    ask(desk, "do", what=desk.tasks.require_idle)
    assert "A run is in progress" in desk.banner.problem["message"]
    finished.set()
    desk.wait()
    assert texts(desk) == []


def test_a_background_error_outlasts_other_acts_but_not_a_second_try(desk, monkeypatch):
    monkeypatch.setattr(message, "_SECONDS_TO_NOTICE", 3600)
    fail_in_the_background(desk)
    desk.set_state({"choice": 1})
    ask(desk, "do", what=lambda: desk.banner.tell("It worked."))
    assert texts(desk) == ["It failed.", "It worked."]
    ask(desk, "start", work=lambda task: None)
    assert texts(desk) == []


def test_a_background_error_goes_once_the_user_has_acted_and_had_time_to_read(desk, monkeypatch):
    monkeypatch.setattr(message, "_SECONDS_TO_NOTICE", 0)
    fail_in_the_background(desk)
    desk.set_state({"choice": 1})
    wait_until(lambda: not texts(desk))


def test_work_that_follows_by_itself_does_not_end_an_error(desk):
    followed = threading.Event()
    desk.tasks.start(fail, lambda: desk.tasks.start(lambda task: None, followed.set))
    assert followed.wait(60)
    desk.wait()
    assert texts(desk) == ["It failed."]


def test_an_error_that_recurs_is_shown_once_and_can_be_dismissed(desk):
    def poll(task):
        for _ in range(2):
            with desk.banner.catching():
                fail()

    desk.tasks.start(poll)
    desk.wait()
    (shown,) = desk.banner.messages
    ask(desk.banner, "dismiss", number=shown["number"])
    assert texts(desk) == []
