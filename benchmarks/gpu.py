"""The timing table on `cuda`, for the layers that `benchmarks.scheduling` times on the CPU.

    python -m benchmarks.gpu [PART_OF_A_NAME ...]

A twin of `cuda` is timed too. Any claim that the two differ is false.
"""

import sys

import kit
from benchmarks.scheduling import PROGRAMS
from kit.workers.host import host_cpu, host_cuda, usable_cores

TARGETS = ["cuda", kit.target("cuda", label="twin"), "llvm-scheduled"]
SHOWN = ["program", "target", "verdict", "known", "compile_ms", "run_ms", "run_spread_ms"]

if __name__ == "__main__":
    print(f"{host_cuda()}; {host_cpu()}, {usable_cores()} cores")
    names = [name for name in PROGRAMS if any(part in name for part in sys.argv[1:] or [""])]
    programs = [kit.parse(PROGRAMS[name], name) for name in names]
    table = kit.compare(kit.run(programs, TARGETS), "cuda")
    print(table[[*SHOWN, "speedup", "claim"]].to_string(index=False, float_format="{:.4g}".format))
    print(table.groupby("target").claim.value_counts(dropna=False).to_string())
