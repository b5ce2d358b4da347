"""What TVM's own checkers have against a module."""

import os
import re
import tempfile
from typing import Any

import tvm

_UNEXPLAINED = "TVM's checker does not say why."


def module_flaw(module: Any, language: str) -> str | None:
    """Why it is ill-formed, or None. Lowered TIR is not checked: its checker is for earlier TIR."""
    if language == "Relay":
        return relay_flaw(module)
    return relax_flaw(module) if language == "Relax" else None


def relay_flaw(module: Any) -> str | None:
    analysis = tvm.relay.analysis
    for name, function in module.functions.items():
        if isinstance(function, tvm.relay.Function):
            if free := analysis.free_vars(function):
                return f"@{name.name_hint} uses %{free[0].name_hint}, which nothing binds."
            if not analysis.well_formed(function):
                return f"@{name.name_hint} binds a variable twice, or uses one out of its scope."
    return None


def relax_flaw(module: Any) -> str | None:
    """Older versions log the reason and give False. Newer ones raise it."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        usual = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            if tvm.relax.analysis.well_formed(module) is not False:
                return None
        except Exception as error:
            return str(error).strip() or _UNEXPLAINED
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        log.seek(0)
        reason = re.search(r"not well.formed: (.*)", log.read())
    return reason[1] if reason else _UNEXPLAINED
