"""Python scripts in a report. Under trust they run whole in a worker, on each chosen TVM."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from kit.backends.build import Build
from kit.errors import InputError, NeedsTrust
from kit.formats.common.found import FoundProgram, Request, chosen, distinct
from kit.formats.common.literals import driver_nodes
from kit.formats.common.paste import Paste
from kit.formats.common.python import callee
from kit.formats.registry import FORMATS
from kit.formats.subject import Subject
from kit.intake.accounting import Accounting
from kit.intake.bare_script import BareScript
from kit.intake.observations import Captured, Observation, observed
from kit.runner.account import Account
from kit.runner.driver import PLAIN, Driver
from kit.runner.runner import Runner
from kit.semantics.reasons import Reason, ReasonKind
from kit.workers.environment import Environment
from kit.workers.tvms import list_environments, relay_environment

_IMPORTS_TVM = re.compile(r"(?:import|from) (?:tvm|onnx)\b")
#: Calls that make a program, as opposed to those that build or run one.
_MAKES = re.compile(
    r"(?:\w+\.)*(?:BlockBuilder|Schedule|create_prim_func|export_tvm|get_workload|make_model\w*"
    r"|(?:relay|relax|rx)\.Function|relay\.[vV]ar)"
)
#: Calls that TVM prints above a module.
_DECLARES = re.compile(
    r"(?:typing\.)?TypeVar|tvm\.ir\.load_json|[TR]\..*|(?:np|base64)\.(?!testing).*|relax\.const"
)
_USES_RELAY = re.compile(r"\brelay\.|import .*\brelay\b|tvm\.parser")


@dataclass(frozen=True)
class PastedScript:
    paste: Paste
    lines: range

    @property
    def text(self) -> str:
        """On the lines that it has in the paste."""
        return "\n" * self.lines.start + "\n".join(self.paste.python[n] for n in self.lines) + "\n"

    @property
    def place(self) -> str:
        filled = [number + 1 for number in self.lines if self.paste.python[number].strip()]
        return f"lines {min(filled, default=0)} to {max(filled, default=0)}"

    @property
    def calls(self) -> list[ast.Call]:
        calls = (node for node in driver_nodes(self.paste.tree) if isinstance(node, ast.Call))
        return [call for call in calls if call.lineno - 1 in self.lines]

    @property
    def makes_a_program(self) -> bool:
        return any(_MAKES.fullmatch(callee(call)) for call in self.calls)

    @property
    def last_action(self) -> int | None:
        """The last line on which it does more than to write out a program."""
        nodes = driver_nodes(self.paste.tree)
        checks = [x.lineno for x in nodes if isinstance(x, ast.Assert | ast.Raise)]
        calls = [x.lineno for x in self.calls if not _DECLARES.fullmatch(callee(x))]
        return max((line for line in (*checks, *calls) if line - 1 in self.lines), default=None)

    def without_its_output(self) -> "PastedScript":
        """A later fence that only holds a module is what the script printed."""
        last = self.last_action
        end = min(self.paste.region_of(last - 1).stop, self.lines.stop) if last else self.lines.stop
        return replace(self, lines=range(self.lines.start, end))


@dataclass(frozen=True, eq=False)
class ScriptDriver(Driver):
    script: PastedScript
    folder: str
    #: The name of the one program that the user asked about.
    only: str | None = None
    #: What the kit could make out before any run, or saw in the first.
    first_build: Build = PLAIN
    first_tvm: Environment | None = None
    #: The run that found the script's programs. It serves for the first row on its TVM.
    _unused: dict[Environment, Observation] = field(default_factory=dict)
    _programs: dict[str, Subject] = field(default_factory=dict)

    @property
    def typical_build(self) -> Build:
        return self.first_build

    @property
    def home(self) -> Environment | None:
        return self.first_tvm or next(iter(_relay_if_needed(self.script)), None)

    def account(self, environment: Environment, runner: Runner) -> Account:
        seen = self._unused.pop(environment, None) or observed(
            self.script.text,
            self.folder,
            environment,
            runner.limits,
            runner.check_cancel,
            runner.pool,
        )
        return self.account_of(seen)

    def account_of(self, seen: Observation) -> Account:
        account = Accounting(seen, self.program, self.only).account()
        if broken := self.script.paste.broken_lines(self.script.lines):
            text = f"Line {broken[0]} is not valid Python, and the script ran without it"
            return replace(account, gap=Reason(ReasonKind.NOT_UNDERSTOOD, text))
        return account

    def program(self, captured: Captured, entry: str | None = None) -> Subject:
        if entry or captured.text not in self._programs:
            candidate = _candidate(captured, self.script.paste.name)
            entries = candidate.entries or ["main"]
            entry = entry or ("main" if "main" in entries else entries[0])
            program = candidate.make(Request(entry, trust=True))
            self._programs[captured.text] = replace(program, name=self.script.paste.name)  # type: ignore[type-var]
        return self._programs[captured.text]


def building_scripts(paste: Paste, beside_others: bool) -> Iterator[FoundProgram]:
    """One that only drives a program that is written out is not offered, but can be chosen."""
    for script in scripts_in(paste):
        why = f"{paste.name} has a Python script, whose program is there only once it has run"
        offered = script.makes_a_program or not beside_others
        make = partial(captured, script, why, None)
        yield FoundProgram("script", script.lines.start, f"#{script.text}", make, None, offered)


def module_from_script(paste: Paste, found: FoundProgram, why: str, request: Request) -> Subject:
    """Run the script around a program that cannot be read without it, and capture that program."""
    around = (script for script in scripts_in(paste) if found.line in script.lines)
    script = next(around, PastedScript(paste, range(len(paste.lines))))
    return captured(script, why, found.name.partition(":")[0], request)


def scripts_in(paste: Paste) -> list[PastedScript]:
    """A script may go on over several fences, until one of them imports TVM anew."""
    starts = [
        region.start
        for region in paste.regions
        if any(_IMPORTS_TVM.match(paste.python[number]) for number in region)
    ]
    whole = PastedScript(paste, range(len(paste.lines)))
    if not starts:
        return [whole] if whole.makes_a_program else []
    ends = [*starts[1:], len(paste.lines)]
    return [PastedScript(paste, range(*bounds)) for bounds in zip(starts, ends, strict=True)]


def captured(script: PastedScript, why: str, wanted: str | None, request: Request) -> Subject:
    """Runs the script once, so that its program can be shown. `wanted` is that program's name."""
    name = script.paste.name
    if not request.trust:
        raise NeedsTrust(f"{why}. That would run {script.place} as Python", script.text.strip("\n"))
    script = script.without_its_output()
    seen = _first_run(script, request)
    request.notes.append(f"The script was run and observed. {seen}")
    driver = ScriptDriver(script, request.folder, first_tvm=seen.environment)
    roots = [each for each in seen.programs.values() if each.name == wanted] or seen.roots
    program: Subject = BareScript(name, script.text.strip("\n"))
    if request.choose and roots:
        found = distinct([_offer(driver, each) for each in roots])
        program = chosen(found, request, f"The script of {name}")
        only = next(x.name for x in roots if driver.program(x).astext() == program.astext())
        driver = replace(driver, only=only)
    elif roots:
        try:
            program = driver.program(roots[0])
        except InputError as error:  # The script can still be judged by how it ends.
            request.notes.append(f"The kit cannot read its program: {error}")
    account = driver.account_of(seen)
    if typical := account.typical:
        driver = replace(driver, first_build=typical.build)
        program = program if request.choose or wanted else typical.program
    driver._unused[seen.environment] = seen
    return account.with_own_inputs(program).with_driver(driver)


def _first_run(script: PastedScript, request: Request) -> Observation:
    """On the TVM that the user chose, or else on the first that has all that the script uses."""
    if request.tvm:
        environments = [request.tvm]
    elif _USES_RELAY.search(script.text) and not _relay_if_needed(script):
        advice = f"add it with `relay-lab tvm add {relay_environment().name}`"
        raise InputError(f"{script.paste.name}: the script needs a TVM with Relay; {advice}")
    else:
        environments = _relay_if_needed(script) or [x for x in list_environments() if x.installed]
        # No release stands in for the user's own build.
        environments = environments[:1] if environments[0].is_own_build else environments
    runs = []
    for environment in environments:
        runs.append(
            observed(script.text, request.folder, environment, request.limits, request.check_cancel)
        )
        ending = runs[-1].ending
        if not (
            ending
            and ending.get("error") in ("AttributeError", "ImportError", "ModuleNotFoundError")
            and "'tvm" in ending["text"]
        ):
            return runs[-1]
    return runs[0]


def _relay_if_needed(script: PastedScript) -> list[Environment]:
    relay = relay_environment()
    return [relay] if _USES_RELAY.search(script.text) and relay.installed else []


def _offer(driver: ScriptDriver, program: Captured) -> FoundProgram:
    inner = _candidate(program, driver.script.paste.name)
    make = lambda request: driver.program(program, request.choose)  # noqa: E731
    return replace(inner, name=program.name, line=program.line - 1, text=program.text, make=make)


def _candidate(program: Captured, name: str) -> FoundProgram:
    printed = f"{name} (as captured)"
    (known,) = (known for known in FORMATS if known.name == program.kind)
    if not (found := known.read_captured(program.text, printed)):
        raise InputError(f"{printed} has no functions")
    return found
