"""What a trace costs, beside the build that it watches.

python -m benchmarks.passes [COUNT] [TARGET]
"""

import sys
import time

import pandas as pd

import kit


def measure(seed: int, target: str) -> dict[str, float]:
    program = kit.generate(seed, for_targets=[target])
    row = kit.run(program, target, timed=False).iloc[0]
    start = time.perf_counter()
    trace = kit.trace(program, target)
    traced = time.perf_counter()
    table = trace.to_frame()
    compared = time.perf_counter()
    modules = {step.module for step in trace.steps if step.module}
    texts = [*trace.code.values(), *((each.text or "") + (each.tree or "") for each in modules)]
    return {
        "nodes": program.summary.nodes,
        "steps": len(table),
        "plain build, s": row.compile_ms / 1000,
        "trace, s": traced - start,
        "of which passes, s": table.ms.sum() / 1000,
        "all diffs, s": compared - traced,
        "text, MB": sum(map(len, texts)) / 1e6,
    }


def main(count: str = "20", target: str = "llvm") -> None:
    table = pd.DataFrame(measure(seed, target) for seed in range(int(count)))
    print(table.agg(["median", "max"]).T.round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
