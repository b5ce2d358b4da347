"""The one-word outcome of a run. docs/verdicts.md defines each verdict."""

from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    MISMATCH = "mismatch"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    COMPILED = "compiled"

    @property
    def is_fault(self) -> bool:
        return self not in _NO_FAULT

    @property
    def is_at_a_limit(self) -> bool:
        """Whether a limit on time or memory ended the run, which makes it costly to repeat."""
        return self in (Verdict.TIMEOUT, Verdict.OUT_OF_MEMORY)

    @property
    def severity(self) -> int:
        """The verdict's rank. A row reports the first of its runs with the highest severity."""
        return _NO_FAULT.index(self) if self in _NO_FAULT else len(_NO_FAULT)


_NO_FAULT = (Verdict.OK, Verdict.COMPILED, Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)
