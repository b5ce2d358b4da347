"""The machine that runs the workers."""

import functools
import math
import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil


@functools.cache
def host_cpu() -> str:
    """Return the CPU's model name if the system reports it, or else its architecture."""
    listing = Path("/proc/cpuinfo")
    text = listing.read_text(encoding="utf-8") if listing.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return model[1].strip() if model else platform.machine()


@functools.cache
def host_cuda() -> str:
    """Return the models of the NVIDIA GPUs with their driver, and nvcc's version, if any."""
    listing = _printed("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    gpus = [line.replace(", ", " with driver ") for line in dict.fromkeys(listing.splitlines())]
    versions = re.findall(r", V([\d.]+)", _printed("nvcc", "--version"))
    return ", ".join([*gpus, *(f"nvcc {version}" for version in versions)])


def _printed(*command: str) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""


def family_cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its descendants. Linux includes those that ended."""
    seconds = 0.0
    with suppress(psutil.Error):
        head = psutil.Process(pid)
        for process in (head, *head.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
    return seconds


def usable_cores() -> int:
    """Count the physical cores, within this process's affinity and its share of the CPU time."""
    import loky

    # loky reads a container's cgroup. JupyterHub also states a limit that it set in another way.
    share = re.fullmatch(r"\d+(\.\d*)?", os.environ.get("CPU_LIMIT", ""))
    limits = (
        psutil.cpu_count(logical=False),
        loky.cpu_count(),
        share and math.ceil(float(share[0])),
    )
    return int(min(filter(None, limits)))
