"""The one word in which a row sums up what was seen. docs/verdicts.md defines each."""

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
    def severity(self) -> int:
        """Of several runs, a row reports the first that has the highest severity."""
        return _NO_FAULT.index(self) if self in _NO_FAULT else len(_NO_FAULT)


_NO_FAULT = (Verdict.OK, Verdict.COMPILED, Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)
