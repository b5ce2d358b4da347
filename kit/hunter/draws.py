"""What a seed stands for in a hunt: the generator's settings, and the builds to try."""

import random
from dataclasses import asdict
from typing import Any

from kit.generator.settings import Settings
from kit.hunter.pass_lists import relax_passes, relay_passes
from kit.hunter.plan import HuntPlan
from kit.ir.types import DTYPES, NUMBERS
from kit.runner.target_spec import TargetSpec

#: Lower than the explorer's for constructs, since most faults need none, and they cost builds.
_CHANCES = {
    "adt": 0.2,
    "closures": 0.25,
    "refs": 0.1,
    "recursion": 0.1,
    "branches": 0.3,
    "motifs": 0.7,
    "extremes": 0.5,
    "dynamic": 0.1,
}
#: Parsing a module back costs more than building it.
_ROUND_TRIP_SHARE = 0.25


def settings_for(plan: HuntPlan, seed: int) -> dict[str, Any]:
    """Each seed has a few dtypes, so that its operators meet each other rather than casts."""
    dice = random.Random(f"settings {seed}")
    drawn: dict[str, Any] = {
        "depth": dice.randint(1, 4),
        "arity": dice.randint(2, 4),
        "ops": dice.randint(3, 14),
        "max_rank": dice.randint(2, 5),
        "max_extent": dice.choice((3, 4, 4, 6, 9)),
        **_CHANCES,
    }
    lacks = {gap for spec in plan.specs for gap in spec.target.lacks}
    first = dice.choice([each for each in (*NUMBERS, "float32") if each not in lacks])
    drawn["dtypes"] = (first, *dice.sample(DTYPES, dice.randint(0, 2)))
    fixed = plan.settings
    if "ops" not in fixed and ("depth" in fixed or "arity" in fixed):
        del drawn["ops"]
    if fixed.get("max_rank") == 0 or fixed.get("returns"):
        del drawn["dynamic"]
    return asdict(Settings(**{**drawn, **fixed}).without(lacks))


def specs_for(plan: HuntPlan, seed: int) -> list[TargetSpec]:
    """The plan's own, and then those with random passes, on targets that have none already."""
    dice = random.Random(f"passes {seed}")
    bases = list(zip(plan.specs, plan.passes, strict=True))
    bases = [each for each in bases if not each[0].build.passes] or bases
    return [*plan.specs, *(_varied(dice, *dice.choice(bases)) for _ in range(plan.random_passes))]


def _varied(dice: random.Random, spec: TargetSpec, offered: tuple[str, ...]) -> TargetSpec:
    asked = spec.overrides.get("passes", ())
    if spec.build.needs_relay:
        level = spec.overrides.get("opt_level", dice.randint(1, 3))
        return spec.with_options(passes=(*asked, *relay_passes(dice, offered)), opt_level=level)
    checks = ["well-formed", *["round-trip"] * (dice.random() < _ROUND_TRIP_SHARE)]
    return spec.with_options(passes=(*asked, *relax_passes(dice, offered)), checks=checks)
