import threading

import pytest

from kit.errors import InputError
from kit.ui.base.panel import Banner
from kit.ui.base.tasks import TaskSlot


@pytest.fixture
def banner():
    return Banner()


@pytest.fixture
def slot(banner):
    return TaskSlot(banner.handling)


def test_a_replaced_task_is_stopped_and_delivers_nothing(slot, banner):
    seen, threads = [], []

    def replaced(task):
        threads.append(threading.current_thread())
        task.stop.wait(60)
        task.deliver(seen.append, "old")
        raise InputError("old")

    first = slot.start(replaced, lambda: seen.append("old end"))
    slot.start(lambda task: task.deliver(seen.append, "new"), lambda: seen.append("new end"))
    slot.wait()
    assert first.stop.is_set() and first.done.wait(60)
    threads[0].join()
    assert (seen, banner.problem) == (["new", "new end"], {})


def test_a_stopped_task_keeps_the_slot_until_it_has_delivered(slot, banner):
    seen = []

    def work(task):
        task.stop.wait(60)
        task.deliver(seen.append, "partial")
        task.check_cancel()
        task.deliver(seen.append, "whole")

    slot.start(work, lambda: seen.append("end"), "A run")
    with banner.handling():
        slot.stop()
        with pytest.raises(InputError, match="A run is in progress"):
            slot.require_idle()
    slot.wait()
    slot.require_idle()
    assert (seen, banner.problem) == (["partial", "end"], {})


def test_an_error_reaches_the_banner_and_the_task_still_ends(slot, banner):
    ended = threading.Event()
    slot.start(lambda task: 1 / 0, ended.set)
    slot.wait()
    assert ended.is_set()
    assert "1 / 0" in banner.problem["trace"]


def test_a_click_handler_can_wait_for_the_work_while_it_holds_the_lock(slot, banner):
    ended = threading.Event()
    with banner.handling():
        in_time = slot.start(lambda task: None, ended.set).done.wait(60)
        ended_under_the_lock = ended.is_set()
    slot.wait()
    assert (in_time, ended_under_the_lock, ended.is_set()) == (True, False, True)
