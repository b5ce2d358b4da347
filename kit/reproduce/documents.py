"""The texts of `repro.py` and `report.md`."""

import ast
import platform
import re
from pathlib import Path

import jinja2
import numpy as np

from kit.backends.script import is_legible, spell_array
from kit.forms import Form
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.reproduce.confirmation import ENVIRONMENT, FAULT, Confirmation
from kit.reproduce.signature import headline
from kit.reproduce.trials import Trial
from kit.runner.faults import known_faults
from kit.runner.supervisor import Limits
from kit.semantics.mismatches import ChangedInput, WrongCount, WrongType, WrongValue
from kit.subject import Subject

#: GitHub takes 65,536 characters in an issue.
_LONGEST_SCRIPT = 50_000
_LONGEST_MESSAGE = 3_000
_LONGEST_TITLE = 140
_SHOWN_ELEMENTS = 64
_SHOWN_OUTPUTS = 8
_PLAIN_WORDS = re.compile(r"(?!.*(?:\b_|www\.|:\w))[\w .,:;()'\"+=…-]*", re.IGNORECASE)
_MISMATCH_KINDS = {
    "value": WrongValue.kind,
    "type": WrongType.kind,
    "count": WrongCount.kind,
    "input": ChangedInput.kind,
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kit.reproduce", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def repro_script(trial: Trial, limits: Limits) -> str:
    """The very script that failed, less its timer, with a check in the place of its printing."""
    target = trial.target
    assert target.build
    # An undefined run may trap or never end, whether or not the fault stands.
    runs = trial.judged.defined_runs
    built = trial.program.script(target.build, [x.inputs for x in runs], target.environment.release)
    expected = [[_expectation(tensor) for tensor in run.expected.outputs] for run in runs]
    arrays = [array for tensors in expected for pair in tensors for array in pair]
    head, body = _steps_only(built)
    if (runtime := target.build.arm_runtime) and (public := _from_home(runtime)) != runtime:
        body = body.replace(repr(runtime), f"os.path.expanduser({public!r})")
    names = list(trial.program.input_types)
    return _TEMPLATES.get_template("repro.py.jinja").render(
        needs=_needs(built),
        head=head,
        body=body,
        row=trial.row,
        judge=_judge(trial),
        limits=limits,
        expected=[
            [(_spelled(x), _spelled_bound(bound)) for x, bound in tensors] for tensors in expected
        ],
        has_doubts=any(array is None for array in arrays),
        needs_base64="import base64" not in head and not all(map(_is_legible, arrays)),
        written=[at for at, name in enumerate(names) if name in trial.program.written_inputs],
        has_obstacle="\ndef obstacle(" in body,
        environment_mark=ENVIRONMENT,
        fault_mark=FAULT,
        kinds=_MISMATCH_KINDS,
    )


def report_text(trial: Trial, script: str, confirmation: Confirmation) -> str:
    row, build = trial.row, trial.target.build
    run = None if row.input_set is None else trial.judged.runs[row.input_set]
    # The script has it in base64.
    model = listing(trial.program) if trial.program.form is Form.ONNX else ""
    return _TEMPLATES.get_template("report.md.jinja").render(
        row=row,
        build=build,
        where=_prose(_where(row.stage)),
        title=_shortened(_title(trial), _LONGEST_TITLE),
        message=_shortened(_without_private_paths(row.message), _LONGEST_MESSAGE),
        judge=_judge(trial),
        model=model if len(script) + len(model) <= _LONGEST_SCRIPT else None,
        inputs=run and [f"{name} = {_shown(array)}" for name, array in run.inputs.items()],
        expected=run and _listed([tensor.data for tensor in run.expected.outputs]),
        actual=row.outputs and _listed(list(row.outputs)),
        faults=[fault for fault in known_faults() if fault.name in trial.known_faults],
        system=f"{platform.system()} {platform.machine()}",
        needs=_needs(script),
        confirmation=confirmation,
        script=script if len(script) <= _LONGEST_SCRIPT else None,
        fenced=_fenced,
        code=_code,
        prose=_prose,
    )


def listing(program: Subject) -> str:
    """Its text, without the inputs and the encoded constants that a file carries."""
    text = program.astext().partition("\n#[metadata]")[0]
    return re.sub(r"(?m)^(// inputs: |#\[version).*\n?", "", text).strip()


def _steps_only(script: str) -> tuple[str, str]:
    """Its standard imports, and the rest, without its docstring, `measure` and main block."""
    lines = script.split("\n")
    docstring, *statements, main = ast.parse(script).body
    del lines[main.lineno - 1 :]
    for statement, following in zip(statements, [*statements[1:], main], strict=True):
        if isinstance(statement, ast.FunctionDef) and statement.name == "measure":
            decorators = getattr(following, "decorator_list", [])
            end = min(each.lineno for each in (following, *decorators))
            del lines[statement.lineno - 1 : end - 1]
    head, _, body = "\n".join(lines[docstring.end_lineno :]).strip().partition("\n\n")
    return head, body


def _judge(trial: Trial) -> str | None:
    judge = trial.judged.judge
    if judge == "reference":
        return "a reference interpreter in NumPy"
    # It may name a folder, and stands in a comment.
    return judge and " ".join(_from_home(judge.replace("control: ", "a build by ")).split())


def _needs(script: str) -> str:
    """As its docstring says, such as "only TVM and NumPy"."""
    return script.partition("Needs ")[2].partition(".")[0]


def _expectation(tensor: Tensor) -> tuple[Array, Array | None]:
    """The values, and how far from them each element may be: None if only the type is known."""
    if tensor.doubt:
        return tensor.data, None
    allowed = np.broadcast_to(tolerance(tensor), tensor.data.shape)
    # Two digits, rounded up, are easier to read, and the script must never be the stricter.
    exact = ~np.isfinite(allowed) | (allowed < np.finfo(float).tiny * 1e3)
    if is_legible(allowed):
        rounded = np.vectorize(lambda each: float(f"{each * 1.005:.2e}"), otypes=[float])(allowed)
        allowed = np.where(exact, allowed, rounded)
    uniform = np.unique(allowed)
    return tensor.data, uniform.reshape(()) if uniform.size == 1 else np.array(allowed)


def _spelled(array: Array | None) -> str:
    return "None" if array is None else spell_array(array)


def _spelled_bound(allowed: Array | None) -> str:
    is_number = allowed is not None and not allowed.ndim and np.isfinite(allowed)
    return str(allowed) if is_number else _spelled(allowed)


def _is_legible(array: Array | None) -> bool:
    return array is None or is_legible(array)


def _title(trial: Trial) -> str:
    row, signature = trial.row, trial.signature
    where = _where(row.guilty_pass or row.stage)
    operators = sorted(name for name in trial.program.constructs if name[0].islower())
    what = {"mismatch": signature.message, "out-of-memory": "out of memory"}.get(
        row.verdict, row.verdict
    )
    title = f"{what[0].upper()}{what[1:]} {where}"
    title += f" with {', '.join(operators)}" if 0 < len(operators) <= 3 else ""
    if row.verdict in ("error", "crash"):
        title += f": {_without_private_paths(headline(str(row.symptom)))}"
    return title


def _where(stage: str | None) -> str:
    return {"run": "at run time", "parse": "while parsing"}.get(stage or "", f"in {stage}")


def _listed(arrays: list[Array]) -> list[str]:
    lines = [f"output {at} = {_shown(array)}" for at, array in enumerate(arrays[:_SHOWN_OUTPUTS])]
    return lines + ["..."] * (len(arrays) > _SHOWN_OUTPUTS)


def _shown(array: Array) -> str:
    values = np.array2string(array, separator=", ", threshold=_SHOWN_ELEMENTS, floatmode="unique")
    return f"{' '.join(values.split())}  # {array.dtype}, shape {array.shape}"


def _without_private_paths(text: str) -> str:
    """A compiler's message names folders of this machine, and the report will be public."""
    text = re.sub(r"/[^\s:'\"]*/(?=(?:site-packages|relay-lab-\w+)/)", ".../", text)
    return _from_home(text)


def _from_home(text: str) -> str:
    return re.sub(rf"(?<![\w/]){re.escape(str(Path.home()))}/", "~/", text)


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run_of_backticks(text) + 1)
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def _code(text: object) -> str:
    line = " ".join(str(text).split())
    ticks, space = "`" * (_longest_run_of_backticks(line) + 1), " " * ("`" in line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _prose(text: object) -> str:
    """As code, unless Markdown and GitHub are sure to find no markup, link or mention in it."""
    return str(text) if _PLAIN_WORDS.fullmatch(str(text)) else _code(text)


def _longest_run_of_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
