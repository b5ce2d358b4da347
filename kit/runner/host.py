"""The machine on which times are taken."""

import functools
import platform
import re
from pathlib import Path


@functools.cache
def host_cpu() -> str:
    """The model's name where the system tells it, or else the architecture."""
    listing = Path("/proc/cpuinfo")
    text = listing.read_text(encoding="utf-8") if listing.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return model[1].strip() if model else platform.machine()
