"""The reference for prim_funcs. It evaluates their syntax trees with NumPy, and needs no TVM.

A kernel's meaning is the result of running its loops serially. That is too slow in Python, so the
iterations of a loop run together, along one axis of NumPy arrays. A *lane* is one such iteration.
Every memory access records the time at which a serial run would make it. If two accesses to one
element turn out to be in the wrong order, the loop nest restarts with that loop run serially.

`statements`, `loops`, `blocks` and `expressions` walk the tree, and `buffers` reads declarations.
`scalars` and `intrinsics` implement TIR's arithmetic. `lanes` tracks the running loops, `memory`
stores elements, `ordering` checks access times, and `reductions` handles updates that commute.
"""

from kit.formats.tvmscript.kernels.calling import Argument, call_kernel, returned_type
from kit.formats.tvmscript.kernels.state import NotEvaluated

__all__ = ["Argument", "NotEvaluated", "call_kernel", "returned_type"]
