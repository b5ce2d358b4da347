"""The machine that runs the workers."""

import functools
import os
import platform
import re
import subprocess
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


def usable_cores() -> int:
    """Count the physical cores, but no more than this process is allowed to run on."""
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
