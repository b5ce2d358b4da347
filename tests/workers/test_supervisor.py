"""A real worker, given scripts that misbehave on purpose."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import psutil
import pytest

from kit.backends.build import Build
from kit.backends.script import module_script
from kit.errors import InputError
from kit.workers.environment import Environment
from kit.workers.pool import Pool, shared_pool
from kit.workers.supervisor import Failure, KitBug, Limits, Stopped, Worker

MODULE = """@I.ir_module
class Module:
    @R.function
    def main():
        return R.const(1, "int32")
"""
SCRIPT = module_script(MODULE, Build({"kind": "llvm"}), [[]])

# It starts a process, makes a temporary file, then hangs in native code that holds the GIL.
HANG = """
import ctypes, subprocess, tempfile
subprocess.Popen(["sleep", "600"])
tempfile.mkstemp(prefix="hung")
ctypes.PyDLL(None).sleep(600)
"""


def carry_on():
    pass


def script_whose(step, body):
    return f"{SCRIPT}\ndef {step}(*arguments):\n{textwrap.indent(body, '    ')}"


def build_and_run(worker, script, limits=None, check_cancel=carry_on):
    with worker.job(script, limits or Limits(), check_cancel) as job:
        job.ask("build")
        return job.ask("run", index=0)


def failure_of(worker, script, limits=None):
    with pytest.raises(Failure) as raised:
        build_and_run(worker, script, limits)
    return raised.value


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def worker():
    """Whatever the test does, the same worker must still be warm and well after it."""
    with shared_pool().borrow(Environment(), carry_on) as borrowed:
        yield borrowed
        assert len(build_and_run(borrowed, SCRIPT)["outputs"]) == 1
        assert family(borrowed.process) == []


@pytest.mark.parametrize(
    ("step", "stage"), [("parse", "parse"), ("build", "codegen"), ("load", "jit"), ("run", "run")]
)
def test_crash_has_a_signal_and_a_place(worker, step, stage):
    failure = failure_of(worker, script_whose(step, "import ctypes; ctypes.string_at(0)"))
    assert (failure.verdict, failure.stage) == ("crash", stage)
    assert failure.message.startswith("SIGSEGV")


def test_a_long_backtrace_does_not_crowd_out_the_last_printed_line(worker):
    body = """
import ctypes, functools
print("last words", flush=True)
def dive(depth):
    return functools.partial(dive, depth - 1)() if depth else ctypes.string_at(0)
dive(60)
"""
    failure = failure_of(worker, script_whose("run", body))
    assert failure.message == "SIGSEGV (Segmentation fault): last words"


def test_failure_names_the_innermost_pass(worker):
    body = """
import os
inner = tvm.transform.module_pass(lambda *_: os.abort(), opt_level=0, name="Inner")
passes = tvm.transform.Sequential([relax.transform.FoldConstant(), inner], name="Outer")
with tvm.transform.PassContext(instruments=arguments[1]):
    passes(arguments[0])
"""
    failure = failure_of(worker, script_whose("build", body))
    assert (failure.verdict, failure.stage) == ("crash", "Inner")


def test_error_from_within_tvm_is_a_verdict(worker):
    failure = failure_of(worker, script_whose("run", 'arguments[0]["main"](1, 2)'))
    assert (failure.verdict, failure.stage) == ("error", "run")


@pytest.mark.parametrize(
    "script",
    [
        script_whose("build", "relax.transform.no_such_name"),
        script_whose("run", "undefined_name"),
        SCRIPT + "(",
    ],
    ids=["attribute", "name", "syntax"],
)
def test_our_own_mistake_is_no_verdict(worker, script):
    with pytest.raises(KitBug):
        build_and_run(worker, script)


def test_printing_does_not_disturb_the_protocol(worker):
    script = script_whose("run", "import os; os.write(1, b'{noise\\n' * 50000); return [], []")
    assert build_and_run(worker, script)["outputs"] == []


def test_hang_is_stopped_at_the_limit(worker):
    with worker.job(script_whose("run", HANG), Limits(), carry_on) as job:
        job.ask("build")
        with pytest.raises(Failure) as raised:
            job.ask("run", within=0.2, index=0)
    assert (raised.value.verdict, raised.value.stage) == ("timeout", "run")


@pytest.mark.parametrize(
    "body", ["held = np.ones(10**8); import time; time.sleep(600)", "np.ones(10**15)"]
)
def test_memory_limit(worker, body):
    failure = failure_of(worker, script_whose("run", body), Limits(memory_mb=600))
    assert (failure.verdict, failure.stage) == ("out-of-memory", "run")


def test_stop_ends_the_job_and_what_it_started(worker):
    started = []

    def stop_once_hung():
        started[:] = family(worker.process)
        if len(started) == 2:
            raise Stopped

    with pytest.raises(Stopped):
        build_and_run(worker, script_whose("run", HANG), check_cancel=stop_once_hung)
    eventually(lambda: all(map(is_gone, started)))


def test_no_job_sees_what_the_last_one_did(worker):
    build_and_run(worker, script_whose("run", "tvm.spoilt = True; return [], []"))
    script = script_whose("run", "return [np.array(hasattr(tvm, 'spoilt'))] * 2, []")
    assert build_and_run(worker, script)["outputs"][0]["data"] == "AA=="


def test_nothing_is_left_when_the_supervisor_is_killed(tmp_path):
    supervisor = f"""
from kit.workers.environment import Environment
from kit.workers.supervisor import Limits, Worker
with Worker(Environment()).job({script_whose("run", HANG)!r}, Limits(), lambda: None) as job:
    job.ask("build")
    job.ask("run", index=0)
"""
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", supervisor], env=variables, start_new_session=True
    ) as process:
        try:
            eventually(lambda: list(tmp_path.glob("relay-lab-*/hung*")))
            started = family(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # As a restart of the kernel does.
    assert len(started) == 3
    eventually(lambda: all(map(is_gone, started)))
    assert list(tmp_path.iterdir()) == []


def test_python_without_tvm_is_bad_input(tmp_path, monkeypatch):
    (tmp_path / "tvm.py").write_text("raise ImportError('no libtvm here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match=r"TVM does not start under .*no libtvm here"):
        Worker(Environment()).wait_until_ready(carry_on)


def test_worker_that_died_while_idle_is_replaced():
    pool = Pool(1)
    with pool.borrow(Environment(), carry_on) as first:
        first.process.kill()
        first.process.wait()
    with pool.borrow(Environment(), carry_on) as second:
        assert second.alive
    pool.close()
    assert not second.alive


@pytest.mark.slow
def test_no_other_worker_is_busy_during_a_timing():
    pool, busy, company = Pool(3), set(), []

    def work():
        for _ in range(10):
            with pool.borrow(Environment(), carry_on) as worker:
                busy.add(worker)
                time.sleep(0.003)
                busy.remove(worker)
            with pool.exclusive(carry_on):
                busy.add(threading.current_thread())
                time.sleep(0.003)
                company.append(len(busy))
                busy.remove(threading.current_thread())

    threads = [threading.Thread(target=work) for _ in range(5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    pool.close()
    assert company == [1] * 50


STARTS_CHILDREN = """
import os, pathlib, subprocess, time

def hang(file):
    children = [subprocess.Popen(["sleep", "600"], start_new_session=new) for new in (False, True)]
    pids = [os.getpid(), *(child.pid for child in children)]
    pathlib.Path(f"{file}.draft").write_text(" ".join(map(str, pids)))
    os.rename(f"{file}.draft", file)
    time.sleep(600)
"""


def test_stop_ends_a_called_script_and_its_children(tmp_path):
    file, processes = tmp_path / "pids", []

    def check_cancel():
        if file.exists():
            processes.extend(psutil.Process(int(pid)) for pid in file.read_text().split())
            raise Stopped

    started = shared_pool().job(Environment(), STARTS_CHILDREN, Limits(), check_cancel)
    with pytest.raises(Stopped), started as job:
        job.ask("call", name="hang", arguments={"file": str(file)})
    assert len(processes) == 3
    eventually(lambda: all(map(is_gone, processes)))


@pytest.mark.slow
def test_without_fork_a_job_still_runs_crashes_and_has_what_was_loaded(monkeypatch):
    monkeypatch.setenv("RELAY_LAB_NO_FORK", "1")
    with contextlib.closing(Worker(Environment())) as worker:
        with pytest.raises(Failure) as crash:
            build_and_run(worker, script_whose("run", "import ctypes; ctypes.string_at(0)"))
        assert (crash.value.stage, crash.value.verdict) == ("run", "crash")
        assert build_and_run(worker, SCRIPT)["outputs"]
        worker.send(None, "load", script="import os, sys; sys.loaded_in = os.getpid()")
        asking = "import os, sys\ndef is_own(): return sys.loaded_in == os.getpid()"
        with worker.job(asking, Limits(), carry_on) as job:
            assert job.ask("call", name="is_own")["result"]
