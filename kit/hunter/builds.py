"""Checking that a hunt stays on the builds of TVM that it started on."""

import platform
from collections.abc import Callable
from typing import Any, TypeVar

from kit.errors import NoTvm
from kit.hunter.checking import runner_for
from kit.hunter.plan import HuntPlan
from kit.workers.pool import fingerprint_of, installation_of

T = TypeVar("T")


def on_planned_builds(task: Callable[..., T], plan: HuntPlan, *arguments: Any) -> T:
    """Run a task, and raise `NoTvm` if this machine's TVM is not the build that was planned."""
    plan.extensions.installed()
    result = task(plan, *arguments)
    for environment in plan.environments:
        planned = plan.fingerprints[environment.name]
        found = fingerprint_of(environment, runner_for(plan).pool)
        if found != planned:
            raise NoTvm(
                f"The hunt began on a build of TVM {environment.name} with the hash {planned}, but "
                f"{platform.node()} now has a different build ({found}). The hunt has stopped, and "
                "its results so far are intact."
            )
    return result


def own_builds_modified(plan: HuntPlan) -> dict[str, float]:
    """Return when each of the user's own builds last changed, by name."""
    own = (environment for environment in plan.environments if environment.is_own_build)
    return {environment.name: installation_of(environment).last_modified() for environment in own}
