"""The choices that a hunt derives from a seed: the generator's settings, and the builds to try."""

import random
from dataclasses import asdict
from typing import Any

from kit.backends.pass_config import config_of
from kit.backends.pass_specs import is_tir_pass
from kit.backends.schedules.specs import with_seed
from kit.generator.harsh import harsh_settings
from kit.hunter.pass_lists import drawn_config, relax_options, relay_passes
from kit.hunter.plan import HuntPlan
from kit.hunter.schedules import WEIGHTS
from kit.hunter.style_draws import styled_specs
from kit.runner.target_spec import TargetSpec
from kit.semantics.typed import TypedProgram

#: Parsing a module back costs more than building it, and most of all once its kernels are lowered.
_ROUND_TRIP_SHARE = 0.25


def settings_for(plan: HuntPlan, seed: int) -> dict[str, Any]:
    """Return a seed's settings. Raise `InputError` if no settings admit the plan's patterns."""
    lacks = {gap for spec in plan.specs for gap in spec.target.lacks}
    # A sweep would ask the user's policy for nothing but a seed.
    no_sweep = {"calls": ()} if plan.extensions.policy else {}
    return asdict(harsh_settings(seed, {**no_sweep, **plan.settings}, lacks))


def specs_for(plan: HuntPlan, seed: int, program: TypedProgram) -> list[TargetSpec]:
    """Return the plan's targets, then random pass lists on targets that have no passes."""
    rng = random.Random(f"passes {seed}")
    specs = [seeded(spec, seed) for spec in styled_specs(plan, seed)]
    bases = list(zip(specs, plan.passes, strict=True))
    bases = [base for base in bases if not base[0].build.passes] or bases
    return [
        *specs,
        *(_varied(rng, plan, program, *rng.choice(bases)) for _ in range(plan.random_passes)),
    ]


def schedule_for(plan: HuntPlan, seed: int) -> tuple[TargetSpec, str] | None:
    """Return one of the plan's targets and a schedule for it, if the seed is to have one."""
    rng = random.Random(f"schedules {seed}")
    bases = [base for base in zip(plan.specs, plan.schedules, plan.passes, strict=True) if base[1]]
    if not (bases and rng.random() < plan.random_schedules):
        return None
    spec, offered, names = rng.choice(bases)
    [name] = rng.choices(offered, [WEIGHTS[name] for name in offered])
    config = drawn_config(rng, names, scheduled=True) | config_of(spec.overrides.get("config", ()))
    return spec.with_options(config=config), with_seed(name, seed)


def seeded(spec: TargetSpec, seed: int) -> TargetSpec:
    schedule = spec.overrides.get("schedule")
    return spec.with_options(schedule=with_seed(schedule, seed)) if schedule else spec


def _varied(
    rng: random.Random,
    plan: HuntPlan,
    program: TypedProgram,
    spec: TargetSpec,
    offered: tuple[str, ...],
) -> TargetSpec:
    asked = spec.overrides.get("passes", ())
    if spec.build.needs_relay:
        level = spec.overrides.get("opt_level", rng.randint(1, 3))
        return spec.with_options(passes=(*asked, *relay_passes(rng, offered)), opt_level=level)
    has_fixed_styles = any("style" in given.overrides for given in plan.specs)
    options = relax_options(rng, offered, program, spec, has_fixed_styles)
    prints = rng.random() < _ROUND_TRIP_SHARE and not any(map(is_tir_pass, options["passes"]))
    return spec.with_options(**options, checks=["well-formed", *["round-trip"] * prints])
