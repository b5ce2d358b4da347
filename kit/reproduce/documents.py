"""The texts of `repro.py` and `report.md`."""

import platform
import re
from pathlib import Path

import jinja2
import numpy as np

from kit.backends.script import Script, emit_array, is_legible
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.reproduce.confirmation import RECORD_VARIABLE, Confirmation
from kit.reproduce.trials import Trial
from kit.reproduce.versions import OnVersion, Standing
from kit.runner.faults.records import known_faults
from kit.runner.signature import headline
from kit.semantics.mismatches import ChangedInput, WrongCount, WrongType, WrongValue
from kit.workers.supervisor import Limits

#: GitHub takes 65,536 characters in an issue.
_LONGEST_SCRIPT = 50_000
_LONGEST_MESSAGE = 3_000
_LONGEST_TITLE = 140
_SHOWN_ELEMENTS = 64
_SHOWN_OUTPUTS = 8
_PLAIN_WORDS = re.compile(r"(?!.*(?:\b_|www\.|:\w))[\w .,:;()'\"+=…-]*", re.IGNORECASE)
#: A version number or a pass's name could hold these, and they go into a docstring and Markdown.
_UNSAFE_IN_A_SENTENCE = re.compile(r"[^\w .,()+-]")
_MISMATCH_KINDS = {
    "value": WrongValue.kind,
    "type": WrongType.kind,
    "count": WrongCount.kind,
    "input": ChangedInput.kind,
}
_STANDINGS = {
    Standing.FAILS: "Fails on",
    Standing.PASSES: "Does not fail on",
    Standing.UNKNOWN: "Not known for",
}
_REPRO_TEMPLATE = Path(__file__).with_name("repro.py.jinja").read_text("utf-8")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kit.reproduce", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def repro_script(trial: Trial, limits: Limits) -> str:
    """The very script that failed, less its timer, with a check in the place of its printing."""
    runs, built = trial.judged.defined_runs, _failing_script(trial)
    expected = [[_expectation(tensor) for tensor in run.demanded.outputs] for run in runs]
    arrays = [array for tensors in expected for pair in tensors for array in pair]
    runtime = trial.target.build and trial.target.build.arm_runtime
    names = list(trial.program.input_types)
    return built.extended(
        _REPRO_TEMPLATE,
        versions=_version_lines(trial),
        runtime=runtime and _from_home(runtime),
        row=trial.row,
        judge=_judge(trial),
        limits=limits,
        expected=[
            [(_spelled(x), _spelled_bound(bound)) for x, bound in tensors] for tensors in expected
        ],
        has_doubts=any(array is None for array in arrays),
        needs_base64=not all(map(_is_legible, arrays)),
        written=[at for at, name in enumerate(names) if name in trial.program.written_inputs],
        record_variable=RECORD_VARIABLE,
        kinds=_MISMATCH_KINDS,
    )


def report_text(trial: Trial, script: str, confirmation: Confirmation) -> str:
    row, build = trial.row, trial.target.build
    run = None if row.input_set is None else trial.judged.runs[row.input_set]
    # The script has it in base64.
    model = trial.program.excerpt() if trial.program.traits.is_imported else ""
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
        needs=_failing_script(trial).block("needs"),
        fingerprint=trial.versions[0].fingerprint if trial.versions else None,
        versions=_version_lines(trial),
        confirmation=confirmation,
        script=script if len(script) <= _LONGEST_SCRIPT else None,
        fenced=_fenced,
        code=_code,
        prose=_prose,
    )


def _failing_script(trial: Trial) -> Script:
    target = trial.target
    assert target.build
    # An undefined run may trap or never end, whether or not the fault stands.
    input_sets = [run.inputs for run in trial.judged.defined_runs]
    script = trial.program.script(target.build, input_sets, target.environment.release)
    assert isinstance(script, Script)
    return script


def _version_lines(trial: Trial) -> list[str]:
    """A sentence for the versions that fail, one for those that do not, and one for the rest."""
    lines = []
    for standing, opening in _STANDINGS.items():
        names = [
            _public_name(version)
            + (f" ({version.outcome})" if version.outcome not in (trial.row.verdict, "ok") else "")
            for version in trial.versions
            if version.standing is standing
        ]
        lines += [f"{opening} TVM {', '.join(names)}."] if names else []
    if len(trial.versions) < 2:
        lines = [*(lines or [f"Fails on TVM {trial.row.tvm}."]), "No other version was tried."]
    return [_UNSAFE_IN_A_SENTENCE.sub("_", line) for line in lines]


def _public_name(version: OnVersion) -> str:
    """A user's own build goes by its contents, since its path is private."""
    if not version.environment.is_own_build:
        return version.environment.version
    contents = f", fingerprint {version.fingerprint}" if version.fingerprint else ""
    return f"{version.environment.version} (a local build{contents})"


def _judge(trial: Trial) -> str | None:
    judge = trial.judged.oracle
    if judge == "reference":
        return "a reference interpreter in NumPy"
    # A control's name may hold a folder, and it stands in a comment.
    article = "" if trial.judged.is_validated else "the "
    return judge and article + " ".join(_from_home(judge).split())


def _expectation(tensor: Tensor) -> tuple[Array, Array | None]:
    """The values, and how far from them each element may be: None if only the type is known."""
    if tensor.uncertainties and tensor.uncertain().all():
        return tensor.data, None
    allowed = np.where(tensor.uncertain(), np.inf, tolerance(tensor))
    # Two digits, rounded up, are easier to read, and the script must never be the stricter.
    exact = ~np.isfinite(allowed) | (allowed < np.finfo(float).tiny * 1e3)
    if is_legible(allowed):
        rounded = np.vectorize(lambda each: float(f"{each * 1.005:.2e}"), otypes=[float])(allowed)
        allowed = np.where(exact, allowed, rounded)
    uniform = np.unique(allowed)
    return tensor.data, uniform.reshape(()) if uniform.size == 1 else np.array(allowed)


def _spelled(array: Array | None) -> str:
    return "None" if array is None else emit_array(array)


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
