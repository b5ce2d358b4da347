"""Running an exported script as its reader will: by itself, in a fresh process."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kit.reproduce.signature import signatures_in
from kit.reproduce.trials import Trial
from kit.runner.signature import Signature
from kit.semantics.verdict import Verdict
from kit.workers.supervisor import POLL_SECONDS, CancelCheck, Limits
from kit.workers.symptoms import Died

#: A fault that depends on what memory happens to hold may not show every time.
_ATTEMPTS = 3
#: For starting Python and importing TVM.
_START_SECONDS = 60
#: Names the file in which a script records what it finds, as lines of JSON.
RECORD_VARIABLE = "REPRO_RECORD"


@dataclass(frozen=True)
class Confirmation:
    #: Whether the last attempt failed in the same way as the row.
    confirmed: bool
    attempts: int
    #: The last attempt's. It is negative for a signal.
    status: int
    output: str
    #: What the script recorded: the versions that it ran on, and how it found TVM at fault.
    environment: dict[str, str] = field(default_factory=dict)
    mismatches: Sequence[str] = ()
    out_of_memory: bool = False

    @property
    def ending(self) -> str:
        if name := Died(self.status).signal:
            return f"is killed by {name}"
        return f"exits with status {self.status}"


def confirm(
    script: str, trial: Trial, limits: Limits, check_cancel: CancelCheck = lambda: None
) -> Confirmation:
    for attempt in range(1, _ATTEMPTS + 1):
        result = replace(_run(script, trial, limits, check_cancel), attempts=attempt)
        if result.status and _is_same_failure(result, trial):
            return replace(result, confirmed=True)
    return result


def _run(script: str, trial: Trial, limits: Limits, check_cancel: CancelCheck) -> Confirmation:
    environment = trial.target.environment
    deadline = time.monotonic() + _START_SECONDS + limits.seconds * (1 + len(trial.inputs))
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as folder:
        Path(folder, "repro.py").write_text(script, encoding="utf-8")
        (record := Path(folder, "record.jsonl")).touch()
        variables = {"TMPDIR": folder, "PYTHONIOENCODING": "utf-8", RECORD_VARIABLE: str(record)}
        with Path(folder, "log").open("wb") as log:
            process = subprocess.Popen(
                [environment.python, "repro.py"],
                cwd=folder,
                env=environment.variables | variables,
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
        output = Path(folder, "log").read_text("utf-8", errors="replace")
        result = Confirmation(False, 1, process.returncode, output)
        # A kill may have cut the last line short.
        for line in record.read_text("utf-8").split("\n")[:-1]:
            result = replace(result, **json.loads(line))
        return result


def _end(process: subprocess.Popen[bytes]) -> None:
    """With the compilers and emulators that it started."""
    process.kill()
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _is_same_failure(result: Confirmation, trial: Trial) -> bool:
    wanted = trial.signature
    seen = [*signatures_in(result.status, result.output)]
    seen += (Signature(Verdict.MISMATCH, None, kind) for kind in result.mismatches)
    seen += [Signature(Verdict.OUT_OF_MEMORY, None, "")] * result.out_of_memory
    return any(map(wanted.matches, seen))
