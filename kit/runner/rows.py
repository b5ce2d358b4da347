"""The result of one program on one target, and tables of such results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kit.backends.build import Build
from kit.ops.tensor import Array
from kit.runner.case import Case
from kit.runner.signature import Signature
from kit.runner.target import Target, Variant
from kit.semantics.arrays import array_to_json
from kit.semantics.comparison import compare_outputs
from kit.semantics.mismatches import Mismatch, WrongValue
from kit.semantics.reasons import Reason
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.releases import release_of
from kit.workers.symptoms import Died, Symptom, in_full

if TYPE_CHECKING:
    import pandas as pd

#: A build that waited for a CPU for more than this share of the time was timed on a busy machine.
_MOST_WAITING = 0.05


class Replay(NamedTuple):
    """The case and the target from which a row can be reproduced."""

    case: Case
    target: Target


class FailingCall(NamedTuple):
    """The first call of a model that goes wrong, and the failure of the model up to that call."""

    operator: str
    case: Case
    row: Row


@dataclass(frozen=True, eq=False)
class Timeable:
    """A build that has its verdict, with what is needed to time it, or to make it again."""

    case: Case
    target: Target
    build: Build
    script: str
    #: How long one use of its timer took.
    trial_seconds: float

    @property
    def input_set(self) -> int:
        return self.case.defined_runs[0].index

    @property
    def can_wait(self) -> bool:
        """Whether its process may be held until it is timed.

        An undefined run may have corrupted the process. A process that kept its GPU memory could
        make another target's build fail.
        """
        return self.build.runs_on_cpu and not self.case.undefined_runs


@dataclass(frozen=True, eq=False)
class Row:
    """The result of one program on one target. Code should read the fields, not `message`."""

    program: str
    target: str
    #: TVM's version. None where no TVM took part.
    tvm: str | None
    verdict: Verdict
    #: Where it failed: "parse", a pass's name, "codegen", "jit" or "run". In a script, also
    #: "import", "build", or "script" for any other use of TVM.
    stage: str | None = None
    guilty_pass: str | None = None
    #: What TVM did wrong, or seemed to. A row that is not a fault may have this and a `reason`.
    symptom: Symptom | None = None
    #: Why the verdict is neither `ok` nor a fault.
    reason: Reason | None = None
    #: The input set that the symptom or the reason is about, from 0, and how many there are.
    input_set: int | None = None
    input_sets: int = 1
    #: Sentences about how the row was produced. They start its message.
    remarks: tuple[str, ...] = ()
    #: The names of the catalogued faults that explain the failure.
    faults: tuple[str, ...] = ()
    #: True on the second row of a pair, which was built with the workarounds for `faults`.
    stepped_around: bool = False
    #: Another failure, which no known fault explains, seen once suspected ones were worked around.
    hidden_failure: Row | None = field(default=None, repr=False)
    #: Where a small model first goes wrong.
    failing_call: FailingCall | None = field(default=None, repr=False)
    #: For each of the build's `passes` that ran to its end, whether it changed the module.
    changes: Mapping[str, bool] = field(default_factory=dict, repr=False)
    #: Whether the failure needs the user's own passes. None if it has none, or is not a fault.
    needs_own_pass: bool | None = None
    #: Whether the failure needs the schedule. None if the build has none, or is not a fault.
    needs_schedule: bool | None = None
    #: The steps of its schedule, as an explicit schedule. If `guilty_pass` is a primitive, they are
    #: the ones that lead to the failure, and end with that primitive.
    steps: str = field(default="", repr=False)
    #: For each primitive that the schedule called, the triggers of known faults that it met.
    hazards: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    #: A precondition that a step broke, and that TVM leaves to its caller.
    broken_precondition: str | None = field(default=None, repr=False)
    compile_ms: float | None = None
    #: The median of `repeats` timings, and half their interquartile range.
    run_ms: float | None = None
    run_spread_ms: float | None = None
    repeats: int | None = None
    #: "native", or "emulated" where the times say nothing of real hardware. None if not timed.
    timing: str | None = None
    #: The upper quartile, over the timings, of the share of wall time spent waiting for a CPU.
    waiting: float | None = None
    #: A name that is shared by the rows whose builds were timed in turns.
    timing_group: str | None = None
    #: The build that is still to be timed. It is None in every row that a stream yields.
    to_time: Timeable | None = field(default=None, repr=False)
    max_error: float | None = None
    #: What the values were checked against: "reference", "ONNX Runtime" or an unoptimised build.
    judge: str | None = None
    #: How the target differs from the named target that it is a variant of.
    options: str = ""
    #: The major version of TVM's LLVM, and this machine's CPU.
    llvm: str | None = None
    cpu: str | None = None
    #: The result's tensors on the failing input set, or else on the first.
    outputs: tuple[Array, ...] | None = field(default=None, repr=False)
    #: What to build to reproduce the row, if that is not simply its program on its target. It is
    #: None for a fault that only a report's own script shows.
    replay: Replay | None = field(default=None, repr=False)
    #: The indices of the program and the target in a stream. Tables and JSON omit them.
    position: int = field(default=0, repr=False)
    target_position: int = field(default=0, repr=False)

    @property
    def signature(self) -> Signature:
        return Signature.of(self.verdict, self.stage, self.symptom)

    @property
    def known(self) -> str | None:
        return ", ".join(self.faults) or None

    @property
    def awaits_timing(self) -> bool:
        return self.to_time is not None

    @property
    def busy(self) -> bool | None:
        """Whether other work on the machine made the run time unreliable. None if unknown."""
        return None if self.waiting is None else self.waiting > _MOST_WAITING

    @property
    def mismatch(self) -> str | None:
        return self.symptom.kind if isinstance(self.symptom, Mismatch) else None

    @property
    def signal(self) -> str | None:
        return self.symptom.signal if isinstance(self.symptom, Died) else None

    @property
    def is_parse_error(self) -> bool:
        return (self.verdict, self.stage) == (Verdict.ERROR, stages.PARSE)

    @property
    def message(self) -> str:
        parts = (self.reason, self.symptom and in_full(self.symptom))
        finding = ". On TVM: ".join(str(part) for part in parts if part)
        if finding and self.input_set is not None and self.input_sets > 1:
            finding = f"Input set {self.input_set + 1} of {self.input_sets}: {finding}"
        return ". ".join(filter(None, (*self.remarks, finding)))

    def contradicts_only_the_user(self, case: Case) -> bool:
        """Whether the oracle accepts the outputs that the user's expected values reject."""
        oracle = None if self.input_set is None else case.runs[self.input_set].overruled
        if not (oracle and self.verdict is Verdict.MISMATCH and self.mismatch == WrongValue.kind):
            return False
        return compare_outputs(oracle, self.outputs or ()).verdict == "ok"

    def as_json(self) -> dict[str, Any]:
        outputs = None if self.outputs is None else list(map(array_to_json, self.outputs))
        error = self.max_error
        # JSON cannot hold infinity, which is the error when a NaN replaces a number.
        finite_error = error if error is not None and error < float("inf") else None
        return _record(self) | {"max_error": finite_error, "outputs": outputs}


COLUMNS = [
    *("program", "target", "tvm", "verdict", "stage", "guilty_pass", "message", "known"),
    *("stepped_around", "compile_ms", "run_ms", "run_spread_ms", "repeats", "timing"),
    *("busy", "waiting", "timing_group", "max_error"),
    *("judge", "input_set", "mismatch", "signal", "reason", "options", "llvm", "cpu", "outputs"),
    "needs_own_pass",
]
_FLOAT_COLUMNS = ("compile_ms", "run_ms", "run_spread_ms", "waiting", "max_error")
_INT_COLUMNS = ("repeats", "input_set")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    import pandas as pd  # This is slow to import, and the command line does not need it.

    dtypes = dict.fromkeys(_FLOAT_COLUMNS, "float64") | dict.fromkeys(_INT_COLUMNS, "Int64")
    frame = pd.DataFrame(map(_record, rows), columns=COLUMNS)
    dtypes |= {"stepped_around": "bool", "busy": "boolean", "needs_own_pass": "boolean"}
    return frame.astype(dtypes)


def variants_in(frame: pd.DataFrame) -> list[Variant]:
    versions = (tvm if isinstance(tvm, str) else None for tvm in frame.tvm)
    options = (text if isinstance(text, str) else "" for text in frame.options)
    return list(zip(frame.target, options, versions, strict=True))


def variant_labels(frame: pd.DataFrame) -> pd.Series[str]:
    import pandas as pd

    return pd.Series(labels_of(variants_in(frame)), frame.index, dtype=str)


def labels_of(variants: Sequence[Variant], versions: bool = True) -> list[str]:
    """Name each variant, adding what distinguishes it from others of that name: "llvm @0.25"."""
    labels = {}
    for variant in (distinct := set(variants)):
        name, options, tvm = variant
        namesakes = [other for other in distinct if other[0] == name]
        labels[variant] = name
        if options and any(other[1] != options for other in namesakes):
            labels[variant] += f" {options}"
        if versions and tvm and any(other[2] != tvm for other in namesakes):
            labels[variant] += f" @{release_of(tvm)}"
    return [labels[variant] for variant in variants]


def duration(ms: float | None, spread_ms: float | None = None) -> str:
    if ms is None:
        return ""
    unit, scale = ("s", 1e-3) if ms >= 1000 else ("ms", 1.0) if ms >= 1 else ("µs", 1e3)
    spread = "" if spread_ms is None else f" ± {significant(spread_ms * scale, 2)}"
    return f"{significant(ms * scale, 3)}{spread} {unit}"


def significant(number: float, figures: int) -> str:
    return np.format_float_positional(number, figures, fractional=False, trim="-")


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Omit the tensors, and put a quote before any text that a spreadsheet would run."""
    table = frame.drop(columns="outputs", errors="ignore")
    escaped = table.astype(object).map(_escaped).rename(columns=_escaped)
    return escaped.to_csv(index=False, header=header)


def _escaped(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def _record(row: Row) -> dict[str, Any]:
    words = {"verdict": row.verdict.value, "reason": row.reason and row.reason.kind.value}
    return {name: getattr(row, name) for name in COLUMNS} | words
