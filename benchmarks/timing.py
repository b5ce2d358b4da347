"""How often `kit.compare` takes noise for a difference, and what large tensors cost the kit.

Usage: `python benchmarks/timing.py [PROGRAMS]`
"""

import sys
import time

import kit
from kit.workers.host import host_cpu


def same_code_twice(count: int, scale: int | None) -> None:
    twins = ["llvm", kit.target("llvm", label="twin")]
    table = kit.compare(kit.run_seeds(count, twins, scale=scale, input_sets=1), "llvm")
    pairs = table[table.target == "twin"].dropna(subset="speedup")
    typical = (pairs.speedup - 1).abs().median()
    print(
        f"scale {scale}: {(~pairs.within_noise).sum()} of {len(pairs)} identical pairs"
        f" are called different; the median gap is {typical:.1%}"
    )


def sizes() -> None:
    for scale in kit.api.SCALES:
        start = time.perf_counter()
        row = kit.size_sweep([scale]).iloc[-1]
        print(
            f"scale {scale}: {row.elements:,} elements, run {row.run_ms:.3f} ms,"
            f" compile {row.compile_ms:.0f} ms, {time.perf_counter() - start:.1f} s in all"
        )


if __name__ == "__main__":
    print(host_cpu())
    for each in (None, 4096):
        same_code_twice(int(sys.argv[1]) if sys.argv[1:] else 40, each)
    sizes()
