"""Wraps TVM's functions, so that only the script's own use of them is seen, and blames failures."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.workers.probes.scripts.aliases import named
    from kit.workers.probes.scripts.journal import ScriptJournal

NATIVE_FRAME = re.compile(r"\.(?:cc|cpp|h|pxi|pyx)$")


def tvm_folders() -> tuple[str, ...]:
    packages = filter(None, map(sys.modules.get, ("tvm", "tvm_ffi")))
    return tuple(f"{Path(str(each.__file__)).parent}/" for each in packages)


class Interceptor:
    def __init__(self, journal: ScriptJournal) -> None:
        self.journal = journal
        #: Whether TVM is at work for the script. What it calls meanwhile is its own business.
        self.is_busy = False
        self.failures: list[tuple[BaseException, dict[str, Any]]] = []

    def watch(self, path: str, replacement: Callable[..., Any], always: bool = False) -> None:
        """`replacement` gets the call as a `partial`. A name that this TVM lacks is left alone."""
        original = named(path)
        if original is None or hasattr(original, "is_watched"):
            return

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            call = functools.partial(original, *arguments, **keywords)
            return call() if self.is_busy and not always else replacement(call)

        watched.is_watched = True  # type: ignore[attr-defined]
        owner, _, name = path.rpartition(".")
        setattr(named(owner), name, watched)

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        was_busy, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = was_busy

    @contextlib.contextmanager
    def doing(self, stage: str, step: int | None) -> Iterator[None]:
        self.journal.write("doing", stage=stage, line=self.journal.line, step=step)
        try:
            with self.unseen():
                yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if not any(each.filename == self.journal.script for each in frames):
                self.failed(error, stage=stage, step=step, line=self.journal.line)
            else:  # TVM had called the script back, as for a pass of the script's own.
                self.failed(error)
            raise
        finally:
            self.journal.write("done")

    def failed(self, error: BaseException, **known: Any) -> dict[str, Any]:
        """Each exception is recorded once, where it is first seen."""
        for earlier, failure in self.failures:
            if earlier is error:
                return failure
        frames = traceback.extract_tb(error.__traceback__)
        files = [each.filename for each in frames]
        own = [at for at, file in enumerate(files) if file == self.journal.script]
        below = files[own[-1] + 1 :] if own else files
        # An error in a callback comes back through TVM's native frames, and is still the script's.
        is_tvms = any(x.startswith(tvm_folders()) or NATIVE_FRAME.search(x) for x in below)
        is_parsing = any(re.search(r"tvm/(?:\w+/)?script/", file) for file in below)
        # The TVMScript parser of 0.19 raises an error that only points to another.
        cause = error
        while type(cause).__name__ == "DiagnosticError" and cause.__context__:
            cause = cause.__context__
        failure = {
            "id": len(self.failures),
            "source": "TVM" if is_tvms else "SCRIPT",
            "error": type(cause).__name__,
            "text": str(cause),
            "line": frames[own[-1]].lineno if own else None,
            "stage": "parse" if is_parsing else "script",
            **known,
        }
        self.failures.append((error, failure))
        self.journal.write("failure", **failure)
        return failure
