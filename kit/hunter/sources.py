"""Where a hunt's programs come from: the generator, or the test cases of a framework."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Any, Self

from kit.errors import InputError
from kit.formats.registry import MODEL_FORMATS
from kit.formats.sampling import Variation
from kit.formats.subject import Subject

GENERATED = "generated"
SOURCES = (GENERATED, *MODEL_FORMATS)

#: How often a model has no variation, one, two or three, once every operator has had its turn.
_VARIATION_COUNTS = (2, 5, 3, 1)
#: How many samples are drawn, of which the second half are not varied, before a seed is skipped.
_ATTEMPTS = 8


@dataclass(frozen=True)
class DrawnModel:
    #: None if the framework accepted no sample, for the reason `refusal`.
    model: Subject | None
    variations: tuple[Variation, ...] = ()
    refusal: str | None = None


@dataclass(frozen=True)
class Sources:
    """The sources take turns by seed, and a framework's operators take turns within its share."""

    names: tuple[str, ...]
    #: For each framework, the operators that have samples, in the order in which they are tried.
    operators: dict[str, tuple[str, ...]]
    #: The version of each package that supplies or judges the samples.
    versions: dict[str, str]

    @classmethod
    def of(cls, source: str | Sequence[str]) -> Self:
        names = source_names(source)
        samplers = {name: MODEL_FORMATS[name].sampler for name in names if name != GENERATED}
        for name, sampler in samplers.items():
            if not all(map(find_spec, sampler.packages)):
                raise InputError(
                    f"The source {name} needs: pip install 'relay-lab[{sampler.extra}]'"
                )
        packages = (package for sampler in samplers.values() for package in sampler.packages)
        versions = {package: metadata.version(package) for package in packages}
        operators = {name: tuple(samplers[name].operators()) for name in samplers}
        return cls(names, operators, versions)

    @property
    def first_round(self) -> int:
        """How many seeds it takes to try every operator once."""
        return len(self.names) * max(map(len, self.operators.values()), default=0)

    def name_at(self, seed: int) -> str:
        return self.names[seed % len(self.names)]

    def operator_at(self, seed: int) -> str:
        operators = self.operators[self.name_at(seed)]
        return operators[seed // len(self.names) % len(operators)]

    def model_at(self, seed: int) -> DrawnModel:
        """Draw a sample that the framework accepts. An operator's first one is not varied."""
        name, rng = self.name_at(seed), random.Random(f"sample {seed}")
        sampler, operator = MODEL_FORMATS[name].sampler, self.operator_at(seed)
        is_first = seed // len(self.names) < len(self.operators[name])
        for attempt in range(_ATTEMPTS):
            is_plain = is_first or attempt >= _ATTEMPTS // 2
            variations = () if is_plain else _variations(rng, sampler.variations)
            try:
                model = sampler.drawn(operator, variations, rng.getrandbits(32), f"seed-{seed}")
            except InputError as error:
                refusal = str(error).partition("\n")[0]
            else:
                return DrawnModel(model, variations)
        return DrawnModel(None, refusal=refusal)

    def record(self) -> dict[str, Any]:
        return {"source": self.names, "frameworks": self.versions or None}


def source_names(source: str | Sequence[str]) -> tuple[str, ...]:
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given or any(name not in SOURCES for name in given):
        raise InputError(f"source must be among {', '.join(SOURCES)}, not {source!r}.")
    return tuple(name for name in SOURCES if name in given)


def _variations(rng: random.Random, weights: dict[Variation, float]) -> tuple[Variation, ...]:
    [count] = rng.choices(range(len(_VARIATION_COUNTS)), _VARIATION_COUNTS)
    drawn = rng.choices(list(weights), list(weights.values()), k=count)
    return tuple(variation for variation in Variation if variation in drawn)
