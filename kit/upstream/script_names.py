"""The names that TVMScript has in any supported release, which tell a typo from a rare name."""

from functools import cache
from pathlib import Path

#: The namespaces whose members are listed. Nothing is known about the members of any other name.
NAMESPACES = (
    *("I", "R", "T", "T.axis"),
    *(f"R.{name}" for name in ("builtin", "ccl", "grad", "image", "memory", "nn", "vision", "vm")),
)


@cache
def script_names() -> frozenset[str]:
    """Return dotted names such as `R.nn.relu`. Scalar types with lanes are left out."""
    text = Path(__file__).with_suffix(".txt").read_text("utf-8")
    lines = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return frozenset(f"{namespace}.{name}" for namespace, *names in lines for name in names)
