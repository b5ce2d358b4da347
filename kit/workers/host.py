"""The machine that runs the workers."""

import functools
import os
import platform
import re
from pathlib import Path

import psutil


@functools.cache
def host_cpu() -> str:
    """The model's name where the system tells it, or else the architecture."""
    listing = Path("/proc/cpuinfo")
    text = listing.read_text(encoding="utf-8") if listing.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return model[1].strip() if model else platform.machine()


def usable_cores() -> int:
    """The physical ones, or as many as this process may run on, if that is fewer."""
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
