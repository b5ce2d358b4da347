"""Why a run is neither `ok` nor a fault."""

from dataclasses import dataclass
from enum import StrEnum


class ReasonKind(StrEnum):
    """The values of a row's `reason` column."""

    #: The program's behaviour is undefined on these inputs, as in an integer division by zero.
    UNDEFINED = "undefined"
    #: A correct compiler may return more than one answer.
    UNCERTAIN = "doubtful"
    #: The values differ, but rounding may explain that.
    ROUNDING = "rounding"
    #: No oracle that is independent of TVM could compute the expected result.
    NO_ORACLE = "no-oracle"
    #: Part of a report's own code could not be interpreted or observed.
    NOT_UNDERSTOOD = "not-understood"
    #: The module or its inputs are not valid, or may not be.
    INVALID = "invalid"
    #: TVM's behaviour was requested or is intentional.
    BY_DESIGN = "by-design"
    #: The run exceeds a resource limit of the kit or of this machine.
    LIMIT = "limit"
    #: This TVM, target or machine lacks something that the program needs.
    MISSING = "missing"


@dataclass(frozen=True)
class Reason:
    kind: ReasonKind
    #: A sentence for the user, without its full stop. No code parses it.
    text: str

    def __str__(self) -> str:
        return self.text
