"""From programs to rows, on the real TVM."""

import itertools
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

from kit import limits, ops
from kit.backends.script import script_for
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ops.table import _table
from kit.runner.session import stream
from kit.runner.targets import find_targets, list_targets
from kit.workers.environment import Environment
from kit.workers.pool import Pool, shared_pool
from kit.workers.supervisor import KitBug, Limits

DOUBLE = "def @main(%x: int32) { %x * 2 }"
DIVIDE = "def @main(%x: int32) { 12 / %x }"
# Quick for NumPy, and many seconds for TVM's unscheduled loops.
SLOW = """def @main(%x: float32) {
  let %a = broadcast_to(%x, shape=[1024, 1024]);
  let %step = fn (%v: Tensor[(1024, 1024), float32]) { nn.dense(%v, %a, units=1024) * 0f + %x };
  let %run = @iterate(%step, 2); sum(%run(%a))
}"""


def sets(*values):
    return [{"x": np.int32(value)} for value in values]


def program(text=DOUBLE, name="double"):
    return Program.from_text(text, name)


def jobs_in_flight():
    return [job for worker in psutil.Process().children() for job in worker.children()]


@pytest.fixture
def misspell(monkeypatch):
    """Makes the kit ask TVM for the wrong thing, as a faulty TVM might do by itself."""

    def change(name, spelling):
        monkeypatch.setitem(_table, name, replace(ops.lookup(name), relax=spelling))

    return change


def test_ok_row_is_timed(run_text):
    (row,) = run_text(DOUBLE, "llvm", inputs=sets(4, 5), timed=True)
    assert (row.verdict, row.stage, row.known, row.max_error) == ("ok", None, None, 0)
    assert row.tvm.startswith("0.27")
    assert row.outputs[0] == 8
    assert min(row.compile_ms, row.run_ms) > 0
    assert row.run_spread_ms >= 0
    assert row.repeats >= 3


def test_row_is_the_worst_of_the_input_sets(run_text, misspell):
    misspell("multiply", lambda lhs, rhs: f"R.add({lhs}, {rhs})")
    (row,) = run_text(DOUBLE, inputs=sets(2, 5, 2))
    assert (row.verdict, row.stage, row.max_error, row.outputs[0]) == ("mismatch", "run", 3, 7)
    assert row.message == "Input set 2 of 3: output 0: expected 10, got 7"


def test_fault_is_not_named_unless_its_workaround_helps(run_text, misspell):
    misspell("multiply", lambda lhs, rhs: f"R.add({lhs}, {rhs})")
    (row,) = run_text("def @main(%x: int32) { if (%x > 0) { %x * 2 } else { 0 } }", inputs=sets(5))
    assert (row.verdict, row.known) == ("mismatch", None)


def test_ill_formed_module_is_the_kits_bug(run_text, misspell):
    misspell("multiply", lambda lhs, rhs: "unbound")
    with pytest.raises(KitBug, match="unbound"):
        run_text(DOUBLE)


def test_changed_input_is_a_mismatch(run_text, misspell):
    copy = 'R.call_pure_packed("runtime.TVMTensorCopyFromTo", {1}, {0}, ty_args=(R.Any(),))'
    misspell("multiply", lambda lhs, rhs: f"R.add({lhs}, {lhs})")
    misspell("subtract", copy.format)
    (row,) = run_text(
        "def @main(%x: int32) { let %y = %x * 2; let %z = %x - 1; %y }", inputs=sets(5)
    )
    assert (row.verdict, row.message) == ("mismatch", "The compiled code modified its input %x")


@pytest.mark.parametrize("target", ["reference", "llvm"])
def test_trap_on_an_undefined_run_is_no_fault(run_text, target):
    (row,) = run_text(DIVIDE, target, inputs=sets(4, 0))
    assert row.verdict == "inconclusive"
    assert row.message.startswith("Input set 2 of 2: The run is undefined")
    assert row.outputs[0] == 3


def test_undefined_run_does_not_hide_a_wrong_one(run_text, misspell):
    misspell("divide", lambda lhs, rhs: f"R.mod({lhs}, {rhs})")
    (row,) = run_text(DIVIDE, inputs=sets(0, 4))
    assert row.verdict == "mismatch"


@pytest.mark.parametrize(
    "body", ["%x / 0", "if (%x > 0) { %x } else { %x / 0 }", "match? (Some(%x)) { None => 0 }"]
)
def test_other_undefined_programs(run_text, body):
    (row,) = run_text(f"def @main(%x: int32) {{ {body} }}", inputs=sets(1))
    assert row.verdict == "inconclusive"
    assert "TVM" in row.message


@pytest.mark.slow
@pytest.mark.sweep(every=2)
@pytest.mark.parametrize("steps", [20_000, limits.STEPS])
def test_endless_program_is_no_fault(run_text, monkeypatch, steps):
    monkeypatch.setattr(limits, "STEPS", steps)
    (row,) = run_text("def @main(%x: int32) -> int32 { @main(%x) }")
    assert row.verdict == "inconclusive"


def test_result_that_cannot_be_compared(run_text):
    (row,) = run_text("def @main(%x: int32) { Some(%x) }")
    assert row.verdict == "unsupported"
    assert "Option[int32]" in row.message


def test_c_runs_but_has_no_float16(run_text):
    assert run_text(DOUBLE, "c")[0].verdict == "ok"
    (row,) = run_text("def @main(%x: float16) { %x + %x }", "c")
    assert (row.verdict, row.message) == ("unsupported", "Target c has no float16, which add uses")


def test_c_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    # On the kit's own TVM, so that it does not matter which others have been added.
    reasons = {t.name: replace(t, environment=Environment()).unavailable for t in list_targets()}
    lost = {name for name, reason in reasons.items() if "C++ compiler" in (reason or "")}
    assert lost == {"c", "relay-aot"}
    with pytest.raises(InputError, match=r"needs a C\+\+ compiler"):
        stream([], ["c"])


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (["lvm"], {}, "no target 'lvm'. Choose from reference, llvm, "),
        ([], {}, "No target is chosen"),
        (["llvm"], {"time_limit": 0}, "time limit"),
    ],
)
def test_bad_call_is_refused_at_once(targets, options, message):
    with pytest.raises(InputError, match=message):
        stream([], targets, **options)


@pytest.mark.parametrize(("name", "kernels"), [("llvm", 3), ("llvm-fused", 1)])
def test_fusion(name, kernels):
    chain = program("def @main(%x: Tensor[(8), float32]) { abs(%x * %x + %x) }")
    script = script_for(chain, find_targets([name])[0].build, [])
    script += """
def load(executable): return executable.as_text()
def run(text, inputs): return [np.zeros(text.count("call  vm.builtin.alloc_tensor"))], []
INPUT_SETS = [[]]
"""
    with (
        shared_pool().borrow(Environment(), lambda: None) as worker,
        worker.job(script, Limits(), lambda: None) as job,
    ):
        job.ask("build")
        assert job.ask("run", index=0)["outputs"][0]["shape"] == [kernels]


def test_programs_are_taken_lazily_and_rows_keep_their_order():
    endless = (program(name=f"p{number}") for number in itertools.count())
    rows = itertools.islice(stream(endless, ["llvm-quick", "reference"], timed=False), 3)
    assert [(row.position, row.program, row.target) for row in rows] == [
        (0, "p0", "llvm-quick"),
        (0, "p0", "reference"),
        (1, "p1", "llvm-quick"),
    ]


def test_bad_program_loses_no_earlier_row():
    rows = stream(map(program, [DOUBLE, "def @main("]), ["reference"], pool=Pool(3))
    assert next(rows).verdict == "ok"
    with pytest.raises(InputError):
        next(rows)


def test_threads_share_the_workers(run_text):
    found = {}

    def work(value):
        found[value] = run_text(DOUBLE, inputs=sets(value), timed=True)[0].outputs[0]

    threads = [threading.Thread(target=work, args=(value,)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {0: 0, 1: 2, 2: 4}


def test_time_limit(run_text):
    (row,) = run_text(SLOW, inputs={"x": 1}, time_limit=0.5)
    assert (row.verdict, str(row.symptom)) == ("timeout", "Stopped after 0.5 s")


@pytest.fixture
def once_a_job_runs():
    over = threading.Event()

    def watch(action):
        while not over.wait(0.02):
            if jobs_in_flight():
                action()
                return

    yield lambda action: threading.Thread(target=watch, args=(action,)).start()
    over.set()


def test_stop(run_text, once_a_job_runs):
    stop = threading.Event()
    once_a_job_runs(stop.set)
    assert run_text(SLOW, inputs={"x": 1}, stop=stop) == []
    assert jobs_in_flight() == []


def test_interrupt(run_text, once_a_job_runs):
    once_a_job_runs(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run_text(SLOW, inputs={"x": 1})
    assert jobs_in_flight() == []


def test_caller_never_imports_tvm():
    check = "import sys, kit.runner.session; sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
