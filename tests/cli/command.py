"""Runs `relay-lab` in a process of its own."""

import subprocess
import sys

from tests.paths import PROGRAMS

CONVNET = PROGRAMS / "small-convnet"


def command(*args, cwd=None):
    line = [sys.executable, "-m", "kit.cli", *map(str, args)]
    return subprocess.run(line, capture_output=True, text=True, cwd=cwd, timeout=120)
