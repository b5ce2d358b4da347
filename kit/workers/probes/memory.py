"""The probe that exposes reads of uninitialised memory. It is added to a back end's script."""

import ctypes
import sys

import tvm

M_PERTURB = -6


def disable_memory_pool() -> None:
    """Replace the script's `load`, so that Relax's VM allocates fresh memory for each tensor."""
    globals()["load"] = lambda built: tvm.relax.VirtualMachine(built, tvm.cpu(), memory_cfg="naive")


def fill_new_memory(byte: int) -> None:
    """Have glibc fill each new allocation with this byte."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(M_PERTURB, byte ^ 0xFF)
