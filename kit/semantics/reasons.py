"""Why a run is neither `ok` nor a fault."""

from dataclasses import dataclass
from enum import StrEnum


class ReasonKind(StrEnum):
    """The values of a row's `reason` column."""

    #: The program has no meaning on these inputs, as with an integer division by zero.
    UNDEFINED = "undefined"
    #: A right compiler may give more than one answer.
    UNCERTAIN = "doubtful"
    #: The values differ, but rounding may explain that.
    ROUNDING = "rounding"
    #: Nothing that is independent of TVM could say what the answer is.
    NO_ORACLE = "no-oracle"
    #: Part of a report's own code could not be followed, or went unobserved.
    NOT_UNDERSTOOD = "not-understood"
    #: The module or its inputs are not valid, or may not be.
    INVALID = "invalid"
    #: TVM was asked to do what it did, or does so on purpose.
    BY_DESIGN = "by-design"
    #: The run needs more than the kit or this machine allows it.
    LIMIT = "limit"
    #: This TVM, target or machine lacks something that the program needs.
    MISSING = "missing"


@dataclass(frozen=True)
class Reason:
    kind: ReasonKind
    #: A sentence for people, without its full stop. No code reads it.
    text: str

    def __str__(self) -> str:
        return self.text
