"""The triggers of known faults in the primitives that move, join or divide blocks."""

from __future__ import annotations

from itertools import product
from typing import Any

from kit.backends.schedules.functions.calls import PrimitiveCall
from kit.backends.schedules.functions.hazard_table import PLACING, hazard
from kit.backends.schedules.functions.nest import KernelBlock, KernelLoop
from kit.backends.schedules.functions.tir_nodes import (
    ACCESSES,
    buffer_of,
    constant,
    is_among,
    kind_of,
    mentions,
    nodes_in,
    values_of,
)


def produced_regions(block: KernelBlock) -> list[Any]:
    """Return the regions that a block reads from its producers."""
    produced = [buffer for producer in block.producers for buffer in producer.writes]
    return [region for region in block.stmt.reads if is_among(buffer_of(region), produced)]


@hazard("compute_at", "reverse_compute_at")
def compute_at_inverts_corners(call: PrimitiveCall) -> bool:
    """In the region that decides the block's new loops, one index is made of several axes."""
    block = call.block
    regions = block.stmt.writes if call.primitive == "compute_at" else produced_regions(block)
    axes = [axis for axis in block.axes if axis.extent != 1]
    starts = (span.min for region in regions for span in region.region)
    return any(sum(mentions(start, axis.var) for axis in axes) > 1 for start in starts)


@hazard("compute_at", "reverse_compute_at")
def compute_at_drops_predicate(call: PrimitiveCall) -> bool:
    """The predicate says more than that the axes are in range, as it does after `rfactor`."""
    block = call.block
    if all(kind_of(axis.binding) in ("Var", "IntImm") for axis in block.axes):
        return bool(block.has_predicate)
    for test in (node for node in nodes_in(block.realize.predicate) if kind_of(node) == "LT"):
        loops = [loop for loop in block.outer_loops if mentions(test, loop.stmt.loop_var)]
        if not any(all(axis in block.axes_of(loop) for loop in loops) for axis in block.axes):
            return True
    return False


@hazard("compute_at")
def compute_at_indirect_region(call: PrimitiveCall) -> bool:
    """A consumer indexes the block's buffer with a value that it loads."""
    block = call.block
    regions = (region for consumer in block.consumers for region in consumer.stmt.reads)
    spans = (
        one
        for region in regions
        if is_among(buffer_of(region), block.writes)
        for one in region.region
    )
    return any(kind_of(node) in ACCESSES for span in spans for node in nodes_in(span.min))


@hazard("compute_at", "reverse_compute_at")
def repeated_block_runs_in_place(call: PrimitiveCall) -> bool:
    """The block will leave a loop that merely repeats one of its consumers."""
    left = (loop for loop in call.block.outer_loops if call.loop not in (loop, *loop.loops))
    return any(
        loop.extent != 1 and loop in consumer.outer_loops and not consumer.axes_of(loop)
        for loop in left
        for consumer in call.block.consumers
    )


@hazard("reverse_compute_at")
def reverse_compute_at_drops_padding(call: PrimitiveCall) -> bool:
    """The block has instances that read nothing, as their indices lie outside the buffer."""
    extents = {axis.var: axis.extent for axis in call.block.axes}
    if None in extents.values():  # The indices cannot be listed, so look for a test of them.
        tests = (node for node in nodes_in(call.block.stmt.body) if kind_of(node) == "LT")
        return any(mentions(test, axis) for test in tests for axis in extents)
    return any(
        (values := values_of(span.min, extents)) and not 0 <= min(values) <= max(values) < size
        for region in produced_regions(call.block)
        for span, size in zip(region.region, map(constant, buffer_of(region).shape), strict=True)
        if size is not None
    )


@hazard("reverse_compute_at")
def reverse_compute_at_strided_producer(call: PrimitiveCall) -> bool:
    """In one iteration of the loop, a producer writes elements that do not fill a box."""
    for producer in call.block.producers:
        loops = producer.enclosing
        fused = [loop for loop in loops if loop.extent != 1 and producer.axes_of(loop)[1:]]
        starts = (span.min for region in producer.stmt.writes for span in region.region)
        kinds = {kind_of(node) for start in starts for node in nodes_in(start)}
        if kinds & {"FloorMod", "Mul"} or len({call.loop in loop.enclosing for loop in fused}) == 2:
            return True
        extents = {
            loop.stmt.loop_var: loop.extent if call.loop in loop.enclosing else 1 for loop in loops
        }
        spans = (values_of(axis.binding, extents) for axis in producer.axes)
        if any(values and max(values) - min(values) >= len(values) for values in spans):
            return True
    return False


@hazard("reverse_compute_at")
def reverse_compute_at_keeps_domain(call: PrimitiveCall) -> bool:
    """The block reads at a quotient or a remainder, in a dimension that is made in parts."""
    loops = [loop for loop in (call.loop, *call.loop.outer_loops) if loop.extent != 1]
    for producer in call.block.producers:
        spread = [axis.var for loop in loops for axis in producer.axes_of(loop)]
        for written, read in product(producer.stmt.writes, produced_regions(call.block)):
            is_same = buffer_of(written).same_as(buffer_of(read))
            for made, used in zip(written.region, read.region, strict=False) if is_same else ():
                divides = any(kind_of(node).startswith("Floor") for node in nodes_in(used.min))
                if divides and any(mentions(made.min, variable) for variable in spread):
                    return True
    return False


@hazard("reverse_compute_at")
def reverse_compute_at_partial_sums(call: PrimitiveCall) -> bool:
    """The block will read a reduction's results before they are complete.

    That is harmless if the loop's last iteration computes all of the block's results again.
    """
    loops = (loop for loop in (call.loop, *call.loop.outer_loops) if loop.extent != 1)
    return any(
        call.block.has_init or any(block.is_spread_by(loop) for block in loop.blocks)
        for loop in loops
        if loop.is_reduction
    )


@hazard("reverse_compute_inline")
def reverse_inline_other_reader(call: PrimitiveCall) -> bool:
    return any(producer.consumers[1:] for producer in call.block.producers)


@hazard("fuse_reduction_epilogue")
def epilogue_assumes_sum(call: PrimitiveCall) -> bool:
    block = call.reduction_block.stmt
    start, update = (getattr(store, "value", None) for store in (block.init, block.body))
    return kind_of(update) != "Add" or getattr(start, "value", None) != 0


@hazard("fuse_reduction_epilogue")
def epilogue_ignores_indices(call: PrimitiveCall) -> bool:
    """The reduction's result is not stored, loaded and stored again in the order of the axes."""
    reduction, epilogue = call.reduction_block, call.epilogue_block
    total = reduction.writes[0]
    pairs = [(reduction, total), (epilogue, total), (epilogue, epilogue.writes[0])]
    spatial = [[axis for axis in block.axes if not axis.reduces] for block in (reduction, epilogue)]
    return [axis.extent for axis in spatial[0]] != [axis.extent for axis in spatial[1]] or any(
        list(map(block.axis_named, access.indices)) != spatial[block is epilogue]
        for block, buffer in pairs
        for access in block.accesses(buffer)
    )


@hazard("decompose_reduction")
def decompose_repeated_reduction(call: PrimitiveCall) -> bool:
    """The block is computed again in each iteration of a loop that the init would move out of."""
    loops = call.block.outer_loops
    left = loops[loops.index(call.loop) :]
    return any(loop.extent != 1 and not call.block.axes_of(loop) for loop in left)


@hazard("decompose_reduction")
def decompose_drops_predicate(call: PrimitiveCall) -> bool:
    """A comparison in the predicate uses a loop that the init keeps, and one that it drops."""
    block = call.block
    loops = block.outer_loops
    dropped = [loop for loop in loops[loops.index(call.loop) :] if not block.is_spread_by(loop)]
    return any(
        any(mentions(test, loop.stmt.loop_var) for loop in dropped)
        and any(mentions(test, loop.stmt.loop_var) for loop in filter(block.is_spread_by, loops))
        for test in nodes_in(block.realize.predicate)
        if kind_of(test) == "LT"
    )


@hazard(*PLACING, "transform_layout")
def extern_block_declares_nothing(call: PrimitiveCall) -> bool:
    """A block that declares no regions uses one of this block's buffers, or takes an address."""
    buffers = (*call.block.reads, *call.block.writes)
    opaque = (peer for peer in call.block.peers if not (peer.blocks or peer.writes))
    return any(
        peer.calls("tvm_stack_make_array") or any(map(peer.accesses, buffers)) for peer in opaque
    )


@hazard(*PLACING)
def reindex_hides_index_reads(call: PrimitiveCall) -> bool:
    """A copy that `reindex` made loads one of this block's buffers, undeclared."""
    copies = (peer for peer in call.block.peers if peer.stmt.name_hint.endswith("_reindex"))
    return any(
        copy.accesses(buffer) and not is_among(buffer, [*copy.reads, *copy.writes])
        for copy in copies
        for buffer in (*call.block.reads, *call.block.writes)
    )


@hazard(*PLACING)
def decompose_hides_init_reads(call: PrimitiveCall) -> bool:
    """An init that was taken out of a reduction loads one of this block's buffers, undeclared."""
    block = call.block
    inits = (peer for peer in block.peers if peer.writes and not peer.reads)
    return any(
        not is_among(buffer, init.writes) and leaf.accesses(buffer)
        for init in inits
        for leaf in init.leaves
        for buffer in (*block.reads, *block.writes)
    )


@hazard("rfactor")
def rfactor_drops_predicate(call: PrimitiveCall) -> bool:
    """The predicate guards a spatial loop."""
    block = call.loop.blocks[0]
    spatial = filter(block.is_spread_by, block.outer_loops)
    return any(mentions(block.realize.predicate, loop.stmt.loop_var) for loop in spatial)


@hazard("rfactor")
def rfactor_skips_init(call: PrimitiveCall) -> bool:
    """For some iteration of the loop, the predicate rules out the first step of the reduction."""
    block = call.loop.blocks[0]
    first = {
        loop.stmt.loop_var: loop.extent if loop is call.loop else 1 for loop in block.enclosing
    }
    values = values_of(block.realize.predicate, first)
    # With a symbolic extent, any iteration may be ruled out.
    return 0 in values if values else mentions(block.realize.predicate, call.loop.stmt.loop_var)


@hazard("decompose_padding")
def decompose_padding_drops_blocks(call: PrimitiveCall) -> bool:
    return len(call.loop.children) > 1 and call.loop.leaves != [call.block]


@hazard("blockize")
def blockize_drops_predicate(call: PrimitiveCall) -> bool:
    loop = call.target
    return isinstance(loop, KernelLoop) and any(block.has_predicate for block in loop.blocks)


@hazard("blockize")
def blockize_loses_outer_index(call: PrimitiveCall) -> bool:
    """A binding uses a variable of an outer scope, or a loop that does not start at 0."""
    loop = call.target
    if not isinstance(loop, KernelLoop):
        return False
    block = loop.blocks[0]
    own = [one.stmt.loop_var for one in block.outer_loops if constant(one.stmt.min) == 0]
    around = [one.stmt.loop_var for one in block.enclosing]
    around += [
        axis.var for one in block.ancestors() if isinstance(one, KernelBlock) for axis in one.axes
    ]
    foreign = [variable for variable in around if not is_among(variable, own)]
    return any(mentions(axis.binding, variable) for axis in block.axes for variable in foreign)


@hazard("transform_block_layout")
def block_layout_keeps_predicate(call: PrimitiveCall) -> bool:
    return bool(call.block.has_predicate)
