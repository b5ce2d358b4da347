"""Writing `report.md`, and the sentences that it shares with `repro.py`."""

import ast
import platform
import re
from pathlib import Path

import numpy as np

from kit.backends.pass_specs import is_own_pass, name_of, own_pass_in
from kit.backends.schedules.specs import is_explicit
from kit.backends.schedules.steps import is_primitive
from kit.backends.script import TEMPLATES
from kit.formats.common.python import callee
from kit.ops.tensor import Array
from kit.reproduce.blame import stage_phrase
from kit.reproduce.confirmation import Confirmation
from kit.reproduce.own_code import own_code_of
from kit.reproduce.trials import Trial
from kit.reproduce.versions import OnVersion, Standing
from kit.runner.faults.records import known_faults
from kit.runner.signature import headline
from kit.semantics.expected import JUDGE
from kit.semantics.mismatches import ChangedInput, WrongCount, WrongType, WrongValue
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.host import host_cuda
from kit.workers.symptoms import in_full

#: GitHub allows 65,536 characters in an issue.
_LONGEST_SCRIPT = 50_000
_LONGEST_MESSAGE = 3_000
_LONGEST_TITLE = 140
_SHOWN_ELEMENTS = 64
_SHOWN_OUTPUTS = 8
_PLAIN_WORDS = re.compile(r"(?!.*(?:\b_|www\.|:\w))[\w .,:;()'\"+=…-]*", re.IGNORECASE)
#: The calls in Relax that only build a module's structure, and so say nothing in a title.
_STRUCTURAL = re.compile(
    r"R\.([A-Z]\w*|call_\w+|const|dataflow|dtype|func\w+|match_cast|output|prim_value|shape|str|tuple)"
)
_STANDINGS = {
    Standing.FAILS: "Fails on",
    Standing.PASSES: "Does not fail on",
    Standing.UNKNOWN: "Could not be checked on",
}
_PROMISES = {
    WrongValue.kind: "gives the right value",
    WrongType.kind: "gives the right type",
    WrongCount.kind: "gives every output",
    ChangedInput.kind: "keeps its inputs",
    Verdict.ERROR: "raises no error",
    Verdict.CRASH: "does not crash",
    Verdict.TIMEOUT: "finishes",
    Verdict.OUT_OF_MEMORY: "fits in memory",
}
_TEMPLATE = TEMPLATES.from_string(Path(__file__).with_name("report.md.jinja").read_text("utf-8"))


def report_text(trial: Trial, confirmation: Confirmation) -> str:
    row, run, script = trial.row, trial.failing_run, confirmation.script
    assert row.symptom
    title = summary(trial)
    if row.signal:
        title += f": {row.signal}"
    elif row.verdict in ("error", "crash"):
        title += (
            f": {_without_private_paths(headline(str(row.symptom)) or str(row.symptom))}".rstrip(
                ": "
            )
        )
    framework = trial.program.traits.framework
    # The script may hold the model in base64.
    is_opaque = framework and not re.search(r"onnx\.parser|torch\.nn\.Module", script)
    model = trial.program.excerpt() if is_opaque else ""
    return _TEMPLATE.render(
        row=row,
        build=trial.build,
        passes=list(map(_without_its_folder, trial.build.passes)),
        own_codes=own_code_of(trial.build),
        schedule=_without_its_folder(trial.build.schedule or ""),
        has_steps=is_primitive(row.guilty_pass) and is_explicit(trial.build.schedule or ""),
        blames_own_pass=is_own_pass(row.guilty_pass or ""),
        where=_prose(stage_phrase(row.stage)),
        title=_shortened(title, _LONGEST_TITLE),
        message=_shortened(_without_private_paths(in_full(row.symptom)), _LONGEST_MESSAGE),
        oracle=oracle_name(trial),
        framework=framework,
        model=model if len(script) + len(model) <= _LONGEST_SCRIPT else None,
        inputs=run and [f"{name} = {_shown(array)}" for name, array in run.inputs.items()],
        expected=run and _listed([tensor.data for tensor in run.expected.outputs]),
        actual=row.outputs and _listed(list(row.outputs)),
        blame=[_shortened(_without_private_paths(line), _LONGEST_MESSAGE) for line in trial.blame],
        faults=[fault for fault in known_faults() if fault.name in trial.known_faults],
        system=f"{platform.system()} {platform.machine()}",
        cuda=trial.build.target["kind"] == "cuda" and host_cuda(),
        fingerprint=trial.versions[0].fingerprint if trial.versions else None,
        versions=version_lines(trial),
        confirmation=confirmation,
        script=script if len(script) <= _LONGEST_SCRIPT else None,
        fenced=_fenced,
        code=_code,
        prose=_prose,
    )


def version_lines(trial: Trial) -> list[str]:
    """Return a sentence each for the versions that fail, those that pass, and the rest."""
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
    return list(map(plain_text, lines))


def plain_text(text: str) -> str:
    """Replace any character that could end a docstring or be read as Markdown."""
    return re.sub(r"(?!(?<=\w):\w)[^\w .,()+-]", "_", text)


def _public_name(version: OnVersion) -> str:
    """Name a user's own build by its fingerprint, because its path is private."""
    if not version.environment.is_own_build:
        return version.environment.version
    contents = f", fingerprint {version.fingerprint}" if version.fingerprint else ""
    return f"{version.environment.version} (a local build{contents})"


def oracle_name(trial: Trial) -> str | None:
    """Return where the expected values come from, as a phrase on one line."""
    oracle = trial.judged.oracle
    if not oracle or oracle in ("reference", JUDGE):
        return oracle and (
            "the reporter" if oracle == JUDGE else "a NumPy reference implementation"
        )
    # A baseline's name may hold the path of the user's own build.
    name = " ".join(from_home(oracle).split())
    return re.sub("control: (.*?) unoptimised", r"an unoptimised build on \1", name)


def summary(trial: Trial) -> str:
    """Say what goes wrong, where, and with which operators, without quoting TVM."""
    row, operators = trial.row, _operators(trial)
    what = (row.mismatch or row.verdict.replace("-", " ")).removeprefix("a ").removeprefix("the ")
    is_later = row.guilty_pass not in (None, row.stage)
    where = "" if row.mismatch else f" {stage_phrase(row.stage)}"
    where += f" after {row.guilty_pass}" * is_later
    return what.capitalize() + where + f" with {', '.join(operators)}" * (0 < len(operators) <= 3)


def name_for_test(trial: Trial) -> str:
    """Return a name such as `test_subtract_gives_the_right_value_with_my_pass`."""
    row, operators = trial.row, _operators(trial)
    names = [name.rpartition(".")[2] for name in operators if len(operators) <= 2]
    promise = _PROMISES[row.mismatch or row.verdict]
    if (row.stage or "").startswith(stages.WELL_FORMED):
        promise = "stays well formed"
    guilty = re.split("[:. ]", row.guilty_pass or "")[-1]
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", guilty and f"with {guilty}")
    sentence = f"test {' and '.join(names) or 'module'} {promise} {words}"
    return "_".join(re.findall("[a-z0-9]+", sentence.lower()))


def _operators(trial: Trial) -> list[str]:
    """Return the operators by the names that they have in the script's module."""
    if not (relax := trial.program.relax_for(trial.build, trial.target.environment.release)):
        return sorted(name for name in trial.program.constructs if name[0].islower())
    calls = {callee(node) for node in ast.walk(ast.parse(relax))}
    return sorted(name for name in calls if name[:2] == "R." and not _STRUCTURAL.fullmatch(name))


def _without_its_folder(spec: str) -> str:
    own = own_pass_in(spec)
    return from_home(name_of(spec) + own.arguments) if own else spec


def _listed(arrays: list[Array]) -> list[str]:
    lines = [f"output {at} = {_shown(array)}" for at, array in enumerate(arrays[:_SHOWN_OUTPUTS])]
    return lines + ["..."] * (len(arrays) > _SHOWN_OUTPUTS)


def _shown(array: Array) -> str:
    values = np.array2string(array, separator=", ", threshold=_SHOWN_ELEMENTS, floatmode="unique")
    return f"{' '.join(values.split())}  # {array.dtype}, shape {array.shape}"


def _without_private_paths(text: str) -> str:
    """Hide this machine's folders, because the report will be public."""
    text = re.sub(r"/[^\s:'\"]*/(?=(?:site-packages|relay-lab-\w+)/)", ".../", text)
    return from_home(text)


def from_home(text: str) -> str:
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
    """Format text as code unless it certainly holds no markup, link or mention."""
    return str(text) if _PLAIN_WORDS.fullmatch(str(text)) else _code(text)


def _longest_run_of_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
