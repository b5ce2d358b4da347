"""Runs in a TVM's own Python, and prints modules with their kernels legalised or scheduled."""

import random

import tvm
from tvm import relax

tir = getattr(tvm, "s_tir", None) or tvm.tir


def legalise(source):
    return relax.transform.LegalizeOps()(tvm.script.from_source(source))


def legalised(source):
    return legalise(source).script(show_meta=True)


def scheduled(source, seed):
    """Tries random primitives on each kernel, and keeps those that TVM accepts."""
    module, rng = legalise(source), random.Random(seed)
    for name, kernel in list(module.functions_items()):
        if not isinstance(kernel, relax.Function):
            schedule = tir.Schedule(kernel)
            for primitive in [*rng.choices(RESTRUCTURING, k=6), *ANNOTATING]:
                attempt = schedule.copy()
                root = (getattr(attempt, "get_sblock", None) or attempt.get_block)("root")
                block = rng.choice(attempt.get_child_blocks(root))
                try:
                    primitive(attempt, block, list(attempt.get_loops(block)), rng)
                except Exception:
                    continue
                schedule = attempt
            module[name] = schedule.mod["main"].without_attr("global_symbol")
    return module.script(show_meta=True)


def split(schedule, block, loops, rng):
    schedule.split(rng.choice(loops), [None, rng.choice([2, 3, 4])])


def reorder(schedule, block, loops, rng):
    schedule.reorder(*rng.sample(loops, len(loops)))


def fuse(schedule, block, loops, rng):
    at = rng.randrange(len(loops) - 1)
    schedule.fuse(*loops[at : at + 2])


def cache_write(schedule, block, loops, rng):
    schedule.reverse_compute_at(schedule.cache_write(block, 0, "global"), loops[0])


def cache_read(schedule, block, loops, rng):
    schedule.compute_at(schedule.cache_read(block, 0, "global"), rng.choice(loops))


def rfactor(schedule, block, loops, rng):
    # TVM leaves the predicate of a split spatial loop off the block that it adds.
    if "T.where" not in schedule.mod.script():
        schedule.rfactor(schedule.split(loops[-1], [None, 2])[1], 0)


def inline(schedule, block, loops, rng):
    schedule.compute_inline(block)


def decompose_reduction(schedule, block, loops, rng):
    schedule.decompose_reduction(block, rng.choice(loops))


def vectorize(schedule, block, loops, rng):
    # TVM gives the lanes one copy of a buffer that two blocks in the loop share.
    if len(schedule.get_child_blocks(loops[-1])) == 1:
        schedule.vectorize(loops[-1])


def parallel(schedule, block, loops, rng):
    schedule.parallel(loops[0])


RESTRUCTURING = (split, split, reorder, fuse, cache_write, cache_read, rfactor, inline)
ANNOTATING = (decompose_reduction, vectorize, parallel)
