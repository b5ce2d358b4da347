"""The part of TVM's importer that converts an operator. Operators that share it share its bugs."""

import functools
import re

from kit.formats.imported import ImportedFormat
from kit.formats.registry import format_of
from kit.formats.subject import Subject
from kit.runner.target import Target
from kit.workers.environment import Environment
from kit.workers.pool import Pool, call_script
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure, KitBug

#: Converters that are copies of one another, and their shared name.
_FAMILIES = {r"[123]d": "", r"^Reduce\w+": "the reductions", r"^Arg(Max|Min)$": "ArgMax"}


def converter_of(operator: str, model: Subject, target: Target, pool: Pool) -> str:
    """Return the operator itself on Relay, whose importer is another one."""
    known = format_of(model)
    assert isinstance(known, ImportedFormat)
    if target.tvm_build.needs_relay:
        return operator
    name = _converters(known.converter_probe, target.environment, pool).get(operator, operator)
    for pattern, shared in _FAMILIES.items():
        name = re.sub(pattern, shared, name)
    return name


@functools.lru_cache(maxsize=16)
def _converters(probe: str, environment: Environment, pool: Pool) -> dict[str, str]:
    try:
        return dict(call_script(environment, with_probe(probe), "converters", pool))
    except (Failure, KitBug):  # The probe reads private names, which a patch may have changed.
        return {}
