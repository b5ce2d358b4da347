"""The plan of a hunt: everything that decides what it does with each seed."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from typing import Any

from kit.errors import InputError
from kit.generator.policy import RandomPolicy
from kit.generator.settings import SEEDS, Settings, whole_number
from kit.hunter.baselines import HuntBaseline
from kit.hunter.extensions import Extensions, PolicyMaker
from kit.hunter.schedules import drawable_schedules
from kit.hunter.sources import GENERATED, Sources
from kit.runner.discovery import names_of
from kit.runner.options import OPTIONS
from kit.runner.target import Target
from kit.runner.target_spec import DEFAULT, QUICK, TargetSpec
from kit.runner.targets import TargetLike, find_targets
from kit.runner.validation import validate
from kit.workers.environment import Environment
from kit.workers.pool import fingerprint_of
from kit.workers.supervisor import Limits
from kit.workers.tvms import TvmName, find_environment

DEFAULT_TARGETS = (QUICK, "llvm-fused")
#: In seconds. Hunts make small programs, and each hang costs this much.
TIME_LIMIT = 30
_RANDOM_LISTS = range(17)
_SCHEDULED_SHARE = 0.5


@dataclass(frozen=True)
class HuntPlan:
    sources: Sources
    specs: tuple[TargetSpec, ...]
    #: For each target spec, the passes, settings and operators that a random list may name.
    passes: tuple[tuple[str, ...], ...]
    #: How many random lists of passes each program gets.
    random_passes: int
    #: The share of programs that are also built with a drawn schedule.
    random_schedules: float
    #: For each target spec, the schedules that may be drawn.
    schedules: tuple[tuple[str, ...], ...]
    #: The generator's settings that the user has fixed. The others vary from seed to seed.
    settings: Mapping[str, Any]
    seed: int
    reduce: bool
    catalogue: bool
    limits: Limits
    #: Each TVM's fingerprint when the hunt started, by its environment's name.
    fingerprints: Mapping[str, str]
    extensions: Extensions
    #: What failures are compared with, in a gate or in a hunt on own passes.
    baseline: HuntBaseline | None

    @classmethod
    def of(
        cls,
        targets: TargetLike | Sequence[TargetLike] | None = None,
        *,
        source: str | Sequence[str] = GENERATED,
        against: TvmName | Environment | None = None,
        random_passes: int | None = None,
        random_schedules: float | None = None,
        seed: int = 0,
        reduce: bool = True,
        catalogue: bool = True,
        policy: PolicyMaker = RandomPolicy,
        time_limit: float = TIME_LIMIT,
        memory_limit_mb: float = Limits.memory_mb,
        **keywords: Any,
    ) -> HuntPlan:
        """Create a plan. `keywords` are target options and generator settings."""
        options = {name: keywords.pop(name) for name in ("tvm", *OPTIONS) if name in keywords}
        checked = asdict(Settings.from_keywords(keywords))
        sources = Sources.of(source)
        if GENERATED not in sources.names:
            drawing = {"random_passes": random_passes, "random_schedules": random_schedules}
            drawing |= {"policy": policy is not RandomPolicy} | dict.fromkeys(keywords, True)
            if unused := next((name for name in drawing if drawing[name]), None):
                raise InputError(f"{unused} applies only to the source {GENERATED!r}.")
            targets = DEFAULT if targets is None else targets
        if random_passes is None:
            random_passes = int(targets is None and not options.get("passes"))
        random_passes = whole_number("random_passes", random_passes, _RANDOM_LISTS)
        if random_schedules is None:
            is_default = targets is None and random_passes and not options.get("schedule")
            random_schedules = _SCHEDULED_SHARE if is_default else 0
        if not (isinstance(random_schedules, int | float) and 0 <= random_schedules <= 1):
            raise InputError(f"random_schedules must be from 0 to 1, not {random_schedules!r}.")
        seed, limits = whole_number("seed", seed, SEEDS), Limits(time_limit, memory_limit_mb)
        chosen = find_targets(DEFAULT_TARGETS if targets is None else targets, **options)
        has_own_passes = any(target.build and target.build.own_names for target in chosen)
        if targets is None and has_own_passes and against is None:
            # Own passes run first, so they would see the same module on the other default target.
            chosen = tuple(target for target in chosen if target.name == QUICK)
        for target in chosen:
            if target.build is None:
                raise InputError(
                    f"{target.name!r} computes the expected results and does not use TVM."
                    " Choose a TVM target, such as 'llvm'."
                )
            validate(target)
        tvms = list(dict.fromkeys(target.environment for target in chosen))
        baseline, others = HuntBaseline() if has_own_passes else None, []
        if against is not None:
            others.append(other := _checked_baseline(against, chosen))
            baseline = HuntBaseline(other.name, other.version)
        return cls(
            sources,
            tuple(map(TargetSpec.of, chosen)),
            tuple(_drawable(target, others) if random_passes else () for target in chosen),
            random_passes,
            float(random_schedules),
            tuple(drawable_schedules(one, others) if random_schedules else () for one in chosen),
            {name: checked[name] for name in sorted(keywords)},
            seed,
            bool(reduce),
            bool(catalogue),
            limits,
            {tvm.name: fingerprint_of(tvm) for tvm in (*tvms, *others)},
            Extensions.of(policy),
            baseline,
        )

    @property
    def is_gate(self) -> bool:
        return bool(self.baseline and self.baseline.tvm)

    @property
    def environments(self) -> list[Environment]:
        """The TVMs that it uses, including a gate's baseline, as this machine finds them."""
        hunted = (spec.target.environment for spec in self.specs)
        other = self.baseline.environment if self.baseline else None
        return list(dict.fromkeys((*hunted, *filter(None, [other]))))

    @property
    def timed_specs(self) -> list[TargetSpec]:
        """The targets on which a gate looks for slowdowns. A shortcut's speed matters least."""
        usual = [spec for spec in self.specs if not spec.shortcut]
        return (usual or list(self.specs)) if self.is_gate else []

    def record(self) -> dict[str, Any]:
        """Return the plan as it is stored, so that a resumed hunt can be compared with it."""
        plain = {
            **self.sources.record(),
            "targets": [_described(spec) for spec in self.specs],
            "against": vars(self.baseline) if self.is_gate else None,
            "random_passes": self.random_passes,
            "random_schedules": self.random_schedules,
            "settings": self.settings,
            "policy": self.extensions.policy,
            "operators": self.extensions.operators,
            "seed": self.seed,
            "reduce": self.reduce,
            "catalogue": self.catalogue,
            "time_limit": self.limits.seconds,
            "memory_limit_mb": self.limits.memory_mb,
            "fingerprints": self.fingerprints,
            "sources": {
                home: {"module": source.module, "files": source.files, "root": source.root}
                for spec in self.specs
                for home, source in spec.sources.items()
            },
            "kit": metadata.version("relay-lab"),
        }
        return dict(json.loads(json.dumps(plain)))


def _checked_baseline(against: TvmName | Environment, chosen: Sequence[Target]) -> Environment:
    baseline = find_environment(against)
    hunted = list(dict.fromkeys(target.environment.name for target in chosen))
    if len(hunted) > 1:
        raise InputError(f"A gate tests one TVM, but these targets use {' and '.join(hunted)}.")
    if hunted == [baseline.name]:
        raise InputError(
            f"TVM {baseline.name} is both the build to test and the baseline. Choose the build to"
            " test with --tvm, or with tvm= in Python."
        )
    for target in chosen:
        try:
            if target.tvm_build.needs_relay and not baseline.has_relay:
                raise InputError(
                    f"{target.name!r} needs Relay, which TVM {baseline.version} lacks."
                )
            validate(replace(target, environment=baseline))
        except InputError as error:
            raise InputError(f"The baseline cannot make the same build. {error}") from None
    return baseline


def _drawable(target: Target, other_tvms: Sequence[Environment]) -> tuple[str, ...]:
    elsewhere = (names_of(replace(target, environment=other)) for other in other_tvms)
    return tuple(sorted(names_of(target).intersection(*elsewhere)))


def _described(spec: TargetSpec) -> dict[str, Any]:
    return {"target": spec.base, "tvm": spec.tvm, "version": spec.version, **spec.overrides}
