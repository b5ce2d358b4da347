"""Settings that vary from seed to seed and are hard on TVM. Hunts use them."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from kit.generator.planting.admission import is_easily_admitted, require_admitted
from kit.generator.separate_calls import every_call
from kit.generator.settings import Settings
from kit.ir.types import DTYPES, NUMBERS

#: Constructs are rarer than in the explorer, since most faults need none and they cost builds.
_CHANCES = {
    "adt": 0.2,
    "closures": 0.25,
    "refs": 0.1,
    "recursion": 0.1,
    "branches": 0.3,
    "motifs": 0.7,
    "extremes": 0.5,
    "dynamic": 0.1,
    "relax_operators": 0.3,
}
#: Other code only costs builds when the hunt is for a pattern, but it should still be nested.
_AROUND_PATTERNS = {"adt": 0.15, "closures": 0.2, "refs": 0.12, "recursion": 0.03, "motifs": 0.05}
_DRAWS = 12
_WIDEST = {"dtypes": DTYPES, "max_rank": 5, "max_extent": 6}
#: One seed in this many makes separate calls, unless a setting other than a limit is fixed.
_SWEEP_EVERY = 4
_SWEEP_CALLS = 16
_LIMITS = {"dtypes", "families", "avoid", "relax_operators", "max_rank", "max_extent"}


def harsh_settings(seed: int, fixed: Mapping[str, Any], lacks: Collection[str] = ()) -> Settings:
    """Draw the settings that are not `fixed`, again and again until they admit the patterns."""
    if fixed.get("calls") or (seed % _SWEEP_EVERY == _SWEEP_EVERY - 1 and set(fixed) <= _LIMITS):
        return _sweep(seed // _SWEEP_EVERY, fixed, lacks)
    rng = random.Random(f"settings {seed}")
    for _ in range(_DRAWS):
        drawn = _drawn(rng, fixed, lacks)
        settings = Settings.from_keywords({**drawn, **fixed}).without(lacks)
        if is_easily_admitted(settings):
            break
    else:
        settings = Settings.from_keywords({**drawn, **_WIDEST, **fixed}).without(lacks)
    require_admitted(settings)
    return settings


def _sweep(number: int, fixed: Mapping[str, Any], lacks: Collection[str]) -> Settings:
    """Take the next few of all the operators at all their dtypes, so that none waits for luck."""
    usual = {**_WIDEST, "arity": 4, "input_sets": 1, "relax_operators": 1}
    settings = Settings.from_keywords({**usual, **fixed}).without(lacks)
    if settings.calls or not (calls := every_call(settings)):
        return settings
    rounds, place = divmod(number, math.ceil(len(calls) / _SWEEP_CALLS))
    calls = _in_laps(calls, random.Random(f"sweep {rounds}"))
    return replace(settings, calls=tuple(calls[place * _SWEEP_CALLS :][:_SWEEP_CALLS]))


def _in_laps(calls: list[str], rng: random.Random) -> list[str]:
    """Shuffle the calls so that no operator has another turn before the rest have had theirs."""
    by_operator = defaultdict(list)
    for call in rng.sample(calls, len(calls)):
        by_operator[call.partition(":")[0]].append(call)
    laps = zip_longest(*rng.sample(list(by_operator.values()), len(by_operator)))
    return [call for lap in laps for call in lap if call]


def _drawn(rng: random.Random, fixed: Mapping[str, Any], lacks: Collection[str]) -> dict[str, Any]:
    """Draw settings with few dtypes, so that operators need few casts."""
    drawn: dict[str, Any] = {
        "depth": rng.randint(1, 4),
        "arity": rng.randint(2, 4),
        "ops": rng.randint(3, 14),
        "max_rank": rng.randint(2, 5),
        "max_extent": rng.choice((3, 4, 4, 6, 9)),
        **_CHANCES,
    }
    first = rng.choice([dtype for dtype in (*NUMBERS, "float32") if dtype not in lacks])
    drawn["dtypes"] = (first, *rng.sample(DTYPES, rng.randint(0, 2)))
    if fixed.get("pattern"):
        drawn |= {"arity": rng.randint(3, 5), "ops": rng.randint(1, 3), **_AROUND_PATTERNS}
    # A depth that every program had to reach would leave no straight-line ones, and cost builds.
    drawn["exact"] = "depth" in fixed or "arity" in fixed
    if "ops" not in fixed and drawn["exact"]:
        del drawn["ops"]
    if fixed.get("max_rank") == 0 or fixed.get("returns"):
        del drawn["dynamic"]
    return drawn
