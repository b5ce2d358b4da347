from kit.runner.rows import Row
from kit.semantics.verdict import Verdict


def timed_row(target, run_ms, tvm="0.27.0", timing="native", **more):
    times = {"compile_ms": 100.0, "run_ms": run_ms, "run_spread_ms": 0.01, "repeats": 20}
    return Row("p", target, tvm, Verdict.OK, timing=timing, **times, **more)
