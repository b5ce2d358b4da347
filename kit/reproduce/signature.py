"""The signatures of a row, and of a script that was run by itself."""

import re
from collections.abc import Iterator

from kit.runner.rows import Row
from kit.runner.signature import Signature
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Died, Raised

#: Python prints an error's class with its module.
_ERROR = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception)): ", re.MULTILINE)


def signature_of(row: Row) -> Signature:
    return Signature.of(row.verdict, row.stage, row.symptom)


def signatures_in(status: int, output: str) -> Iterator[Signature]:
    """The failures that a process's exit status and output show. They have no stage."""
    death = Died.of(status, output)
    if "Timeout (" in output:  # From Python's faulthandler.
        yield Signature(Verdict.TIMEOUT, None, "")
    if status not in (0, 1) or death.lacked_memory:
        yield Signature.of(death.verdict, None, death)
    for error in _ERROR.finditer(output):
        yield Signature.of(Verdict.ERROR, None, Raised.of(error[1], output[error.end() :]))
