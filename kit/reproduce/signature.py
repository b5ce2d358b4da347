"""The signatures of a standalone script's failures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from kit.runner.signature import Signature
from kit.semantics.mismatches import Mismatch, WrongType
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Died, Raised

#: Python prints an error's class with its module, and no colon if the error has no text.
_ERROR = re.compile(r"^(?:\w+\.)*([A-Z]\w*)(?:(: )|$)", re.MULTILINE)
#: What repro.py prints before the step that failed, and before its child's exit status.
MARKER, ENDING = "Starting the step that failed", "The child ended with status"
#: The last line of repro.py prints this, since a pass may end the process early with status 0.
FINISHED = "The bug did not show"
#: What an export asserts about the result of an own pass.
ILL_FORMED = "The pass must return a well-formed module"
_GUARDED = re.compile(rf"{MARKER}(.*){ENDING} (-?\d+)", re.DOTALL)


def was_killed(output: str) -> bool:
    """Whether a signal ended a script's child after it had started the step that failed."""
    return bool((child := _GUARDED.search(output)) and int(child[2]) < 0)


def signatures_in(status: int, output: str) -> Iterator[Signature]:
    """Yield the failures that a process's exit status and output show. They have no stage."""
    if status == 1 and (child := _GUARDED.search(output)):
        status, output = int(child[2]), child[1]
    death = Died.of(status, output)
    if "Timeout (" in output:  # From Python's faulthandler.
        yield Signature(Verdict.TIMEOUT, None, "")
    # LLVM's fatal errors exit with status 1, as Python's exceptions do, but print no traceback.
    if status != 1 or death.lacked_memory or "Traceback" not in output:
        yield Signature.of(death.verdict, None, death)
        # If TVM printed nothing as it died, then the last line is the script's own.
        yield Signature.of(death.verdict, None, replace(death, last_line=""))
    for error in _ERROR.finditer(output):
        text = output[error.end() :] if error[2] else ""
        yield Signature.of(Verdict.ERROR, None, Raised.of(error[1], text))
        # An exported script gives `np.testing` the kind of mismatch as its message.
        for kind in (mismatch.kind for mismatch in get_args(Mismatch)):
            if error[1] == "AssertionError" and kind in text:
                yield Signature(
                    Verdict.MISMATCH, None, WrongType.kind if "(shapes" in text else kind
                )
    # TVM 0.19 prints its diagnostics, and leaves them out of the exception.
    for line in output.splitlines() if "DiagnosticError" in output else ():
        raised = Raised("DiagnosticError", line.removeprefix("error: "))
        yield Signature.of(Verdict.ERROR, None, raised)
