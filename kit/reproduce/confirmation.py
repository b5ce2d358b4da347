"""Running an exported script by itself in a fresh process, as its reader will."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from kit.reproduce.signature import signatures_in
from kit.reproduce.trials import Trial
from kit.workers.environment import Environment
from kit.workers.supervisor import POLL_SECONDS, CancelCheck, Limits
from kit.workers.symptoms import Died

#: A bug that depends on the contents of memory may not show every time.
_ATTEMPTS = 3
#: The time allowed for starting Python and importing TVM.
_START_SECONDS = 60
_VERSIONS = (
    "import numpy, sys; print('NumPy', numpy.__version__, 'on Python', sys.version.split()[0])"
)


@dataclass(frozen=True)
class Confirmation:
    script: str
    #: Whether the script's last attempt failed in the same way as the row.
    confirmed: bool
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
    scripts: Sequence[str], trial: Trial, limits: Limits, check_cancel: CancelCheck = lambda: None
) -> Confirmation:
    """Return the first script that fails in the same way as the trial, or else the last script."""
    for attempt, script in product(range(1, _ATTEMPTS + 1), scripts):  # noqa: B007
        status, output = _run(script, trial, limits, check_cancel)
        confirmed = bool(status) and any(
            map(trial.signature.matches, signatures_in(status, output))
        )
        if confirmed:
            break
    software = _software(trial.target.environment)
    return Confirmation(script, confirmed, attempt, status, output, software)


def _software(environment: Environment) -> str:
    command = [environment.python, "-c", _VERSIONS]
    done = subprocess.run(command, env=environment.variables, capture_output=True, text=True)
    return done.stdout.strip().rpartition("\n")[2]


def _run(script: str, trial: Trial, limits: Limits, check_cancel: CancelCheck) -> tuple[int, str]:
    environment = trial.target.environment
    deadline = time.monotonic() + _START_SECONDS + limits.seconds * (1 + len(trial.inputs))
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as folder:
        Path(folder, "repro.py").write_text(script, encoding="utf-8")
        with Path(folder, "log").open("wb") as log:
            process = subprocess.Popen(
                [environment.python, "repro.py"],
                cwd=folder,
                env=environment.variables | {"TMPDIR": folder, "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            while process.poll() is None and time.monotonic() < deadline:
                check_cancel()
                time.sleep(POLL_SECONDS)
        finally:
            _end(process)
        return process.returncode, Path(folder, "log").read_text("utf-8", errors="replace")


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill the process, and any compiler or emulator that it started."""
    process.kill()
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
