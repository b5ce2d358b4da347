"""Failures on a stranger's module that are not TVM's fault, or cannot be shown to be."""

import re
from dataclasses import replace

from kit.backends.build import Build
from kit.forms import Form
from kit.ir.types import FLOATS, is_dynamic
from kit.runner.case import Case
from kit.runner.environment import Environment
from kit.runner.rows import Row, Verdict
from kit.runner.vetting import missing_spelling
from kit.tvmscript.races import racing_buffer

#: Ends the message of a fault that stands although its control has one as well.
CONTROL_FAILS_TOO = " (the control fails too)"

#: How a parser refuses what is not its language, as opposed to what it cannot type.
_MISSPELT = re.compile(
    "^(Diagnostic|Attribute|Name|Syntax)Error|while converting argument|Mismatched type on argument"
)
#: What a module does to itself.
_OWN_DOING = re.compile("AssertionError|SIGFPE")
_ABSENT = re.compile(r"Cannot find (?:PackedFunc|ffi::Function) (\S+) in")
_GPU_THREADS = re.compile(r"""["'](?:thread|block)Idx\.[xyz]["']""")
_MOVE_THE_WEIGHTS = (
    "BundleModelParams",
    "LazyGetInput",
    "LazySetOutput",
    "LazyTransformParams",
    "LiftTransformParams",
)


def excused(row: Row, case: Case, build: Build, environment: Environment) -> Row:
    """`row` is a fault. This may borrow a worker, so the caller must not hold one."""
    subject = case.program
    refused = (row.verdict, row.stage) == (Verdict.ERROR, "parse")
    if refused and (gap := subject.unclaimed(row.message)):
        return replace(row, verdict=Verdict.UNSUPPORTED, message=gap)
    if refused and (missing := _missing(case, build, environment)):
        return replace(row, verdict=Verdict.UNSUPPORTED, message=f"TVM {row.tvm} has no {missing}")
    if (absent := _ABSENT.search(row.message)) and _calls_out_to(absent[1], subject.astext()):
        message = f"The module calls {absent[1]}, which TVM {row.tvm} has not registered"
        return replace(row, verdict=Verdict.UNSUPPORTED, message=message)
    if _is_for_a_gpu(row, case, build):
        message = f"Its kernels use a GPU's threads, which a CPU lacks. On TVM: {row.message}"
        return replace(row, verdict=Verdict.UNSUPPORTED, message=message)
    flaw = next(filter(None, (subject.flaw(run.inputs) for run in case.runs)), None)
    if flaw and (refused or not case.vouched_for):
        return _inconclusive(row, f"The module is not valid: {flaw}")
    moves_weights = set(build.passes).intersection(_MOVE_THE_WEIGHTS)
    if row.stage == "run" and moves_weights and "num_input" in subject.astext():
        return _inconclusive(row, f"{min(moves_weights)} changes what the entry takes")
    if refused and subject.form is not Form.ONNX and _MISSPELT.search(row.message):
        return _inconclusive(row, "TVM's parser refuses the text")
    if case.vouched_for:
        return row
    # Relay's parser reports a missing attribute as a failed check of its own.
    if refused and (build.needs_relay or not row.message.startswith("InternalError")):
        return _inconclusive(
            row, "TVM's parser refuses the module, and the kit cannot tell that it is valid"
        )
    if row.verdict is Verdict.MISMATCH and (buffer := _shared_between_lanes(case)):
        return _inconclusive(
            row, f"A vectorized or parallel loop writes {buffer} and reads it elsewhere"
        )
    if row.stage == "run" and case.control_failure and case.control_failure.stage == "run":
        if _OWN_DOING.search(row.message):
            return _inconclusive(
                row, "The control fails too, as a module does on inputs that it forbids"
            )
        if row.verdict is Verdict.CRASH and "prim_func" in subject.astext():
            return _inconclusive(
                row, "The control fails too, as a kernel does that leaves its buffers"
            )
        if case.seeded and _has_delicate_inputs(case):
            return _inconclusive(
                row, "The control fails too, and the inputs are made up: give the real ones"
            )
        return replace(row, message=row.message + CONTROL_FAILS_TOO)
    return row


def _shared_between_lanes(case: Case) -> str | None:
    is_script = case.program.form is Form.RELAX
    return racing_buffer(case.program.astext()) if is_script else None


def _is_for_a_gpu(row: Row, case: Case, build: Build) -> bool:
    """And fails for a CPU just as its control does, so that no pass of the user's is to blame."""
    control = case.control_failure
    alike = control and control.stage == row.stage and row.stage != "parse"
    on_cpu = build.target["kind"] in ("llvm", "c")
    return bool(alike and on_cpu and _GPU_THREADS.search(case.program.astext()))


def _calls_out_to(name: str, source: str) -> bool:
    """As to a callback of the reporter's script, and not to a function that the module has."""
    is_called = re.search(rf"(?:packed|ExternFunc)\(\s*[\"']{re.escape(name)}[\"']", source)
    is_own = f"def {name}(" in source or f'"global_symbol": "{name}"' in source
    return bool(is_called) and not is_own


def _inconclusive(row: Row, reason: str) -> Row:
    return replace(row, verdict=Verdict.INCONCLUSIVE, message=f"{reason}. On TVM: {row.message}")


def _missing(case: Case, build: Build, environment: Environment) -> str | None:
    module = case.program.relax_for(build, environment.release)
    return module and missing_spelling(environment, module)


def _has_delicate_inputs(case: Case) -> bool:
    """Indices, counts and extents must suit the module. Any floats will do."""
    types = case.program.input_types.values()
    return any(is_dynamic(each) or each.dtype not in FLOATS for each in types)
