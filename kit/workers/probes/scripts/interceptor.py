"""Intercepts the script's calls of TVM's functions, and blames failures on TVM or the script."""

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
    from kit.workers.probes.scripts.aliases import lookup
    from kit.workers.probes.scripts.journal import ScriptJournal

NATIVE_FRAME = re.compile(r"\.(?:cc|cpp|h|pxi|pyx)$")


def tvm_folders() -> tuple[str, ...]:
    packages = filter(None, map(sys.modules.get, ("tvm", "tvm_ffi")))
    return tuple(f"{Path(str(package.__file__)).parent}/" for package in packages)


def arguments_of(call: Any) -> list[Any]:
    return [*call.args, *call.keywords.values()]


class Interceptor:
    def __init__(self, journal: ScriptJournal) -> None:
        self.journal = journal
        #: Whether TVM is running for the script. Calls that it makes meanwhile are not recorded.
        self.is_busy = False
        self.failures: list[tuple[BaseException, dict[str, Any]]] = []

    def watch(self, path: str, handler: Any, *options: Any, always: bool = False) -> None:
        """Route calls of `path`, if it exists, to `handler(*options, call)` as a `partial`."""
        original = lookup(path)
        if original is None or hasattr(original, "is_watched"):
            return

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            call = functools.partial(original, *arguments, **keywords)
            return call() if self.is_busy and not always else handler(*options, call)

        watched.is_watched = True  # type: ignore[attr-defined]
        owner, _, name = path.rpartition(".")
        setattr(lookup(owner), name, watched)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        was_busy, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = was_busy

    def run(self, stage: str, step: dict[str, Any] | None, call: Callable[[], Any]) -> Any:
        """Call into TVM, and journal the stage so that a failure or crash can be attributed."""
        place = {"stage": stage, "line": self.journal.line, "step": step["id"] if step else None}
        self.journal.write("doing", **place)
        try:
            with self.suspended():
                return call()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            # If the script is in the traceback, TVM had called it back, as for a custom pass.
            is_callback = any(frame.filename == self.journal.script for frame in frames)
            self.failed(error, **({} if is_callback else place))
            raise
        finally:
            self.journal.write("done")

    def failed(self, error: BaseException, **known: Any) -> dict[str, Any]:
        """Record an exception once, where it is first seen."""
        for earlier, failure in self.failures:
            if earlier is error:
                return failure
        frames = traceback.extract_tb(error.__traceback__)
        files = [frame.filename for frame in frames]
        own = [at for at, file in enumerate(files) if file == self.journal.script]
        below = files[own[-1] + 1 :] if own else files
        # An error in a callback passes through TVM's native frames, but is still the script's.
        is_tvm = any(file.startswith(tvm_folders()) or NATIVE_FRAME.search(file) for file in below)
        is_parsing = any(re.search(r"tvm/(?:\w+/)?script/", file) for file in below)
        # The TVMScript parser of 0.19 raises an error that only points to another.
        cause = error
        while type(cause).__name__ == "DiagnosticError" and cause.__context__:
            cause = cause.__context__
        failure = {
            "id": len(self.failures),
            "source": "TVM" if is_tvm else "SCRIPT",
            "error": type(cause).__name__,
            "text": str(cause),
            "line": frames[own[-1]].lineno if own else None,
            "stage": "parse" if is_parsing else "script",
            **known,
        }
        self.failures.append((error, failure))
        self.journal.write("failure", **failure)
        return failure
