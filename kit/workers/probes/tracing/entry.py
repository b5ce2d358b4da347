"""The functions that the tracer calls. They are added to a back end's script."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kit.workers.probes.tracing.recorder import BuildRecorder
    from kit.workers.probes.tracing.tree import relax_tree


def record_build(journal: str, printing_seconds: float) -> None:
    with Path(journal).open("w", encoding="utf-8") as file:
        BuildRecorder(file, printing_seconds).record(globals())


def parsed_tree() -> str:
    return relax_tree(globals()["parse"]())


def parsed_text() -> str:
    return str(globals()["parse"]().script(show_meta=True))
