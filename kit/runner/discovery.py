"""The passes and pipelines that a target's TVM offers, as it tells them itself.

The first question to an environment borrows a worker, so its asker must not hold one.
"""

import functools
from collections.abc import Mapping
from typing import Any

from kit.errors import InputError
from kit.runner.target import Target
from kit.workers.environment import Environment
from kit.workers.pool import Pool, call_script
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure


def passes_of(target: Target, pool: Pool | None = None) -> Mapping[str, str]:
    """Those that can be made without arguments, each with the start of its documentation."""
    if target.build is None:
        return {}
    return dict(_discover(target.environment, pool)[target.build.language])


def pipelines_of(target: Target) -> Mapping[str, str]:
    """Likewise. Each of Relay's executors has one pipeline, which has no name."""
    if target.build is None or target.build.needs_relay:
        return {}
    return dict(_discover(target.environment, None)["pipelines"])


@functools.cache
def _discover(environment: Environment, pool: Pool | None) -> Any:
    probe = with_probe("kit.workers.probes.discovery")
    try:
        return call_script(environment, probe, "discover", pool)
    except Failure as failure:
        message = f"TVM {environment.name} cannot list its passes: {failure.message}"
        raise InputError(message) from None
