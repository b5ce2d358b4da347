"""Random lists of passes that TVM should accept, and that should keep a program's meaning."""

import random
from collections.abc import Collection, Sequence

from kit.upstream.passes import FUSION, Language, Position, passes_where

_ANYWHERE = passes_where("relax", lambda facts: facts.hunted is Position.ANYWHERE)
_ON_OPERATORS = passes_where("relax", lambda facts: facts.hunted is Position.ON_OPERATORS)
_LONGEST = 6


def drawable(language: Language, offered: Collection[str]) -> tuple[str, ...]:
    return passes_where(language, lambda facts: facts.hunted and facts.name in offered)


def relay_passes(rng: random.Random, offered: Collection[str]) -> tuple[str, ...]:
    return _some(rng, drawable("relay", offered), _LONGEST)


def relax_passes(rng: random.Random, offered: Collection[str]) -> tuple[str, ...]:
    # Most rewrites look only inside dataflow blocks.
    passes = ["ConvertToDataflow"] * (rng.random() < 0.85)
    passes += _some(rng, [*_ANYWHERE, *_ON_OPERATORS], _LONGEST)
    if rng.random() < 0.3:
        passes += ["LegalizeOps", *_some(rng, [*_ANYWHERE, "RewriteDataflowReshape"], 2)]
        if rng.random() < 0.5:
            passes += [*FUSION, *_some(rng, [*_ANYWHERE, "ToNonDataflow"], 2)]
    return tuple(name for name in passes if name in offered)


def _some(rng: random.Random, names: Sequence[str], most: int) -> tuple[str, ...]:
    return tuple(rng.choices(names, k=rng.randint(1, most)))
