"""Running an exported script by itself in a fresh process, and its test under pytest."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from kit.files import write_files
from kit.reproduce.guard import seconds_for
from kit.reproduce.own_code import checks_result, own_code_of, tried_to_exit
from kit.reproduce.signature import ENDING, ILL_FORMED, signatures_in, was_killed
from kit.reproduce.trials import Trial
from kit.runner.runner import Runner
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.environment import Environment
from kit.workers.probes import with_probe
from kit.workers.pytorch import lent_folders
from kit.workers.supervisor import POLL_SECONDS, Failure, Limits
from kit.workers.symptoms import Died

#: A bug that depends on the contents of memory may not show every time.
_ATTEMPTS = 3
#: With git out of action, a script takes an own pass from the folder in which it runs.
_VARIABLES = {"GIT_DIR": os.devnull, "PYTHONIOENCODING": "utf-8"}
_VERSIONS = (
    "import numpy, sys; print('NumPy', numpy.__version__, 'on Python', sys.version.split()[0])"
)


@dataclass(frozen=True)
class Confirmation:
    script: str
    test: str
    #: Whether the script's last attempt failed in the same way as the row.
    confirmed: bool
    #: Whether the test did too. It is None if the TVM's Python has no pytest.
    test_fails: bool | None
    attempts: int
    #: The last attempt's exit status, which is negative for a signal.
    status: int
    output: str
    #: The versions of NumPy and Python that ran the script.
    software: str

    @property
    def ending(self) -> str:
        if name := Died(self.status).signal:
            return f"is killed by {name}"
        return f"exits with status {self.status}"


def confirm(
    scripts: Sequence[str], trial: Trial, limits: Limits, runner: Runner | None = None
) -> Confirmation:
    """Return the first script that fails in the same way as the trial, or else the last script."""
    runner = replace(runner or Runner(), limits=limits)
    for attempt, script in product(range(1, _ATTEMPTS + 1), scripts):  # noqa: B007
        test = getattr(script, "test", "")
        with tempfile.TemporaryDirectory(prefix="relay-lab-") as folder:
            _lay_out(Path(folder), script, test, trial)
            status, output, test_fails = _run(Path(folder), bool(test), trial, runner)
        if confirmed := status == 1 and _is_the_failure(trial, status, output):
            break
    software = _software(trial.target.environment)
    return Confirmation(str(script), test, confirmed, test_fails, attempt, status, output, software)


def _is_the_failure(trial: Trial, status: int, output: str) -> bool:
    if checks_result(trial.row) and ILL_FORMED in output:
        return True
    if tried_to_exit(trial.row):
        return status == 1 and (ENDING in output or "SystemExit" in output)
    # Corrupted memory gives a wrong value in one process, and any of several signals in the next.
    may_be_memory = trial.row.verdict in (Verdict.CRASH, Verdict.MISMATCH)
    if may_be_memory and trial.row.stage == stages.RUN and was_killed(output):
        return True
    return bool(status) and any(map(trial.signature.matches, signatures_in(status, output)))


def _lay_out(folder: Path, script: str, test: str, trial: Trial) -> None:
    """Write the files, and a project with the passes as they were, since the user may edit them."""
    texts = {"repro.py": script, "test_repro.py": test, "pytest.ini": ""}
    for code in own_code_of(trial.build):
        texts |= {f"project/{code.folder}/{path}": text for path, text in code.files.items()}
    write_files({folder / name: text.encode() for name, text in texts.items()}, overwrite=True)
    (folder / "project").mkdir(exist_ok=True)


@functools.cache
def _software(environment: Environment) -> str:
    command = [environment.python, "-c", _VERSIONS]
    done = subprocess.run(command, env=environment.variables, capture_output=True, text=True)
    return done.stdout.strip().rpartition("\n")[2]


def _run(
    folder: Path, has_test: bool, trial: Trial, runner: Runner
) -> tuple[int, str, bool | None]:
    """Return the script's exit status and output, and whether the test fails as the trial did."""
    environment = trial.target.environment
    deadline = time.monotonic() + seconds_for(trial, runner.limits)
    variables = environment.variables | _VARIABLES | {"TMPDIR": str(folder)}
    if trial.program.traits.framework == "PyTorch" and (lent := lent_folders(environment)):
        paths = [*variables.get("PYTHONPATH", "").split(os.pathsep), *map(str, lent)]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [environment.python, folder / "repro.py"],
            cwd=folder / "project",
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def wait() -> None:
        while process.poll() is None and time.monotonic() < deadline:
            runner.check_cancel()
            time.sleep(POLL_SECONDS)

    try:
        if trial.row.verdict is Verdict.OUT_OF_MEMORY:  # The machine may lack the memory for both.
            wait()
        test_fails = _test_fails(folder, trial, runner) if has_test else None
        wait()
    finally:
        _end(process)
    return process.returncode, (folder / "log").read_text("utf-8", errors="replace"), test_fails


def _test_fails(folder: Path, trial: Trial, runner: Runner) -> bool | None:
    """Run the test in a worker, which has imported TVM already."""
    # The test enforces the trial's limits itself.
    limits = Limits(seconds_for(trial, runner.limits), 2 * runner.limits.memory_mb)
    log, probe = folder / "test-log", with_probe("kit.workers.probes.exports")
    arguments = [str(folder / "test_repro.py"), str(folder / "project"), _VARIABLES, str(log)]
    try:
        with replace(runner, limits=limits).job(trial.target.environment, probe) as job:
            status = job.ask("call", name="pytest_status", arguments=arguments)["result"]
    except Failure:
        return False
    if status is None:
        return None
    return _is_the_failure(trial, status, log.read_text("utf-8", errors="replace"))


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill the process, and any compiler or emulator that it started."""
    process.kill()
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
