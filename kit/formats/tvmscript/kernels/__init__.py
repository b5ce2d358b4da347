"""The reference for prim_funcs. It evaluates their syntax trees with NumPy, and needs no TVM.

A kernel means what it computes when its loops run one iteration after another. That would be too
slow in Python, so each loop's iterations run at once, as *lanes* along an axis of NumPy arrays.
Every memory access carries the time at which a serial run would make it. If two accesses to one
element turn out to be in the wrong order, the loop nest starts again with that loop run serially.

`statements`, `loops`, `blocks` and `expressions` walk the tree, and `buffers` reads declarations.
`scalars` and `intrinsics` have TIR's arithmetic, `lanes` the loops in progress, `memory` the
elements, `ordering` the checks on times, and `reductions` the updates that commute.
"""

from kit.formats.tvmscript.kernels.calling import Argument, call_kernel, returned_type
from kit.formats.tvmscript.kernels.progress import NotEvaluated

__all__ = ["Argument", "NotEvaluated", "call_kernel", "returned_type"]
