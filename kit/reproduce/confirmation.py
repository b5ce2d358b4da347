"""Running an exported script as its reader will: by itself, in a fresh process."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from kit.reproduce.signature import normalised
from kit.reproduce.trials import Trial
from kit.runner.supervisor import POLL_SECONDS, Checkpoint, Limits
from kit.runner.symptoms import Died, Raised
from kit.runner.verdict import Verdict

#: A fault that depends on what memory happens to hold may not show every time.
_ATTEMPTS = 3
#: For starting Python and importing TVM.
_START_SECONDS = 60
#: Starts the line on which a script says what it runs on, and the one with the kind of mismatch.
ENVIRONMENT, FAULT = "Environment: ", "FAULT: "


@dataclass(frozen=True)
class Confirmation:
    #: Whether the last attempt failed in the same way as the row.
    confirmed: bool
    attempts: int
    #: The last attempt's. It is negative for a signal.
    status: int
    output: str

    @property
    def environment(self) -> dict[str, str]:
        """Versions, as the script found them."""
        found = re.search(rf"^{ENVIRONMENT}(\{{.*\}})$", self.output, re.MULTILINE)
        return dict(json.loads(found[1])) if found else {}

    @property
    def ending(self) -> str:
        if self.status < 0:
            return f"is killed by {signal.Signals(-self.status).name}"
        return f"exits with status {self.status}"


def confirm(
    script: str, trial: Trial, limits: Limits, checkpoint: Checkpoint = lambda: None
) -> Confirmation:
    for attempt in range(1, _ATTEMPTS + 1):
        status, output = _run(script, trial, limits, checkpoint)
        result = Confirmation(False, attempt, status, output)
        if status and _is_same_failure(result, trial):
            return replace(result, confirmed=True)
    return result


def _run(script: str, trial: Trial, limits: Limits, checkpoint: Checkpoint) -> tuple[int, str]:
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
                checkpoint()
                time.sleep(POLL_SECONDS)
        finally:
            _end(process)
        return process.returncode, Path(folder, "log").read_text("utf-8", errors="replace")


def _end(process: subprocess.Popen[bytes]) -> None:
    """With the compilers and emulators that it started."""
    process.kill()
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _is_same_failure(result: Confirmation, trial: Trial) -> bool:
    wanted, output = trial.signature, result.output
    match wanted.verdict:
        case Verdict.MISMATCH:
            return trial.row.mismatch in re.findall(rf"^{FAULT}([^:]*):", output, re.MULTILINE)
        case Verdict.CRASH:
            return isinstance(death := trial.row.symptom, Died) and death.status == result.status
        case Verdict.TIMEOUT:
            return "Timeout (" in output
        case Verdict.OUT_OF_MEMORY:
            return re.search("MemoryError|bad_alloc|out of memory", output) is not None
    # Python prints the error's class with its module, and old TVMs put a backtrace after that.
    starts = (found.end() for found in re.finditer(r"^[\w.]*(Error|Exception): ", output, re.M))
    kind = trial.row.symptom.error if isinstance(trial.row.symptom, Raised) else ""
    return any(normalised(f"{kind}: {output[start:]}") == wanted.message for start in starts)
