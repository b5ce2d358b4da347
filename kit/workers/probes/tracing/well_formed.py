"""Running TVM's own well-formedness checkers on a module."""

import os
import re
import tempfile
from typing import Any

import tvm

_UNEXPLAINED = "TVM's checker does not say why."


def why_ill_formed(module: Any, language: str) -> str | None:
    """Return why the module is ill-formed. Skip lowered TIR, which TVM's checker misjudges."""
    if language == "Relay":
        return why_relay_is_ill_formed(module)
    return why_relax_is_ill_formed(module) if language == "Relax" else None


def why_relay_is_ill_formed(module: Any) -> str | None:
    analysis = tvm.relay.analysis
    for name, function in module.functions.items():
        if isinstance(function, tvm.relay.Function):
            if free := analysis.free_vars(function):
                return f"@{name.name_hint} uses %{free[0].name_hint}, which nothing binds."
            if not analysis.well_formed(function):
                return f"@{name.name_hint} binds a variable twice, or uses one out of its scope."
    return None


def why_relax_is_ill_formed(module: Any) -> str | None:
    """Return the checker's reason, which older versions log and newer ones raise."""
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
