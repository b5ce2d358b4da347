from dataclasses import replace

from kit.runner.rows import Row
from kit.semantics.verdict import Verdict


def timed_row(target, run_ms, tvm="0.27.0", timing="native", busy=False, **more):
    times = {"compile_ms": 100.0, "run_ms": run_ms, "run_spread_ms": 0.01, "repeats": 20}
    row = Row("p", target, tvm, Verdict.OK, timing=timing, waiting=0.5 if busy else 0.0, **times)
    return replace(row, **more)


def untimed_row(target, verdict, **more):
    return replace(Row("p", target, "0.27.0", Verdict(verdict)), **more)
