"""Atomic installs into the user's cache: a folder there is either complete or absent."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs
from uv import find_uv_bin

from kit.errors import InputError, os_errors

_POLL_SECONDS = 0.05
_LAST_LINES = 30


def cache_folder() -> Path:
    chosen = os.environ.get("RELAY_LAB_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("relay-lab")


@dataclass(frozen=True)
class Installer:
    #: Called with a line of text for each step.
    progress: Callable[[str], object] = lambda line: None
    stop: threading.Event | None = None

    def install(self, folder: Path, fill: Callable[[Path], object]) -> None:
        """Unless `folder` exists, `fill` a temporary folder and then rename it to `folder`."""
        with os_errors(f"Cannot install into {folder}"):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with self._lock(folder):
                if folder.exists():
                    return
                # Each attempt has its own folder, since a killed attempt's uv may still be writing.
                prefix = f".{folder.name}.partial-"
                for abandoned in folder.parent.glob(f"{prefix}*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                with tempfile.TemporaryDirectory(prefix=prefix, dir=folder.parent) as scratch:
                    (staged := Path(scratch, "contents")).mkdir()
                    fill(staged)
                    self._check_stop()
                    staged.rename(folder)

    def uv(self, *arguments: str | Path, cwd: Path, outcome: str = "Nothing was installed") -> None:
        """Run uv with the user's settings for mirrors. `outcome` says what its failure means."""
        command = [find_uv_bin(), "--color=never", *map(str, arguments)]
        lines: list[str] = []
        with (
            subprocess.Popen(
                command,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            ) as process,
            ThreadPoolExecutor(1) as thread,
        ):
            reading = thread.submit(lines.extend, map(str.strip, process.stdout or ()))
            try:
                shown, finished = 0, False
                while not finished:
                    finished = bool(wait([reading], _POLL_SECONDS).done)
                    for line in lines[shown:]:
                        shown += 1
                        self.progress(line)
                    self._check_stop()
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise InputError("\n".join([f"{outcome}. uv said:", *lines[-_LAST_LINES:]]))

    def _lock(self, folder: Path) -> contextlib.AbstractContextManager[object]:
        lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
        waited = False
        while True:
            self._check_stop()
            with contextlib.suppress(filelock.Timeout):
                return lock.acquire(timeout=_POLL_SECONDS)
            if not waited:
                self.progress("Waiting for another process that is installing the same thing")
            waited = True

    def _check_stop(self) -> None:
        if self.stop and self.stop.is_set():
            raise InputError("The install was stopped, and nothing was installed.")
