"""Probes: Python modules whose source is sent to a worker and runs there, beside TVM.

A worker's Python may be old and may not have the kit, so a probe uses only older syntax and imports
nothing from the kit at run time. To use another probe's names, it imports them under
`TYPE_CHECKING`, and the loader puts that probe's source before its own.
"""

import functools
import re
from pathlib import Path

TRACING = "kit.workers.probes.tracing.entry"

_FUTURE = "from __future__ import annotations\n"
_IMPORTED_PROBE = re.compile(r"^ +from (kit\.[\w.]+) import ", re.MULTILINE)


def with_probe(module: str, script: str = "") -> str:
    """Return `script`, followed by the source of the named probe and of the probes it uses."""
    return "\n".join([_FUTURE, script, *_sources(module).values()])


def probe_path(module: str) -> Path:
    return Path(__file__).parents[3].joinpath(*module.split(".")).with_suffix(".py")


@functools.cache
def _sources(module: str) -> dict[str, str]:
    source = probe_path(module).read_text("utf-8").replace(_FUTURE, "")
    sources: dict[str, str] = {}
    for imported in _IMPORTED_PROBE.findall(source):
        sources |= _sources(imported)
    return sources | {module: source}
