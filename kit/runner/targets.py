"""The named targets, and the resolution of a user's choice into a list of targets."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from kit.backends.build import Build
from kit.backends.gaps import relax_lacks
from kit.errors import InputError
from kit.runner.device_targets import device_targets, on_its_device
from kit.runner.options import checked_options, options_of, takes, with_options
from kit.runner.own_passes import with_current_sources
from kit.runner.relay_targets import RELAY_TARGETS
from kit.runner.target import Target
from kit.upstream.passes import ZERO_PIPELINE
from kit.upstream.releases import release_for
from kit.workers.environment import Environment
from kit.workers.tvms import TvmName, default_environment, find_environment, relay_environment

#: A name, or TVM's own description of a target as a dictionary or as JSON.
TargetLike: TypeAlias = Target | str | Mapping[str, Any]
#: None means "llvm" or, for a report with its own script, whatever that script builds.
TargetChoice: TypeAlias = TargetLike | Iterable[TargetLike] | None
TvmChoice: TypeAlias = TvmName | Environment | Sequence[TvmName | Environment] | None

# FuseOps would leave the transposition in a dense layer as a kernel of its own. Constants are
# folded first, because FuseTransposeMatmul cannot take constant weights on TVM 0.19.
_BEFORE_SCHEDULING = (
    *("ConvertToDataflow", "FoldConstant", "FuseTransposeMatmul"),
    *(name for name in ZERO_PIPELINE if name != "FoldConstant"),
)

_TARGETS = (
    Target("reference", "The kit's NumPy interpreter, which computes the expected results", None),
    Target("llvm", "LLVM, with TVM's default settings", Build({"kind": "llvm"})),
    Target(
        "llvm-fused",
        "LLVM, with constants folded and operators fused",
        # Fusion works only within dataflow blocks, which a pasted module may lack.
        Build({"kind": "llvm"}, passes=("ConvertToDataflow", *ZERO_PIPELINE)),
    ),
    Target(
        "llvm-scheduled",
        "LLVM, with kernels fused, tiled, vectorised and run in parallel, for this machine's CPU",
        Build({"kind": "llvm", "mcpu": "native"}, passes=_BEFORE_SCHEDULING, schedule="cpu"),
    ),
    Target(
        "llvm-native",
        "LLVM, with all the instructions of this machine's CPU",
        Build({"kind": "llvm", "mcpu": "native"}),
    ),
    Target(
        "llvm-quick",
        "The cheapest to compile: LLVM's opt level 0, and kernels that do not check arguments",
        Build({"kind": "llvm"}).with_quick_code(),
    ),
    Target(
        "c",
        "C source, built by the system's compiler",
        Build({"kind": "c"}),
        lacks=frozenset({"float16"}),
    ),
    *RELAY_TARGETS,
)


def list_targets() -> tuple[Target, ...]:
    """Return the named targets, each on its default TVM."""
    relay, default = relay_environment(), default_environment()
    named = (*_TARGETS, *device_targets())
    return tuple(_on(base, relay if _needs_relay(base) else default) for base in named)


def target(
    base: TargetLike,
    *,
    tvm: TvmName | Environment | None = None,
    label: str | None = None,
    **options: Any,
) -> Target:
    """Return a variant of a named target, or of a target given as TVM's JSON.

    The options are `opt_level`, `cpu`, `fast_math`, `strict_floats`, `vm_mode`, `style`, `passes`,
    `pipeline`, `schedule`, `config` and `checks`. Rows show it as `label`, or else as its name and
    options.
    """
    found, options = _find(base), checked_options(options)
    if refused := [name for name in options if not takes(found, name)]:
        raise InputError(f"The target {found.name!r} does not take the option {refused[0]}.")
    variant = with_current_sources(with_options(found, options))
    if tvm is not None and found.build:
        environment = find_environment(tvm)
        if _needs_relay(found) and not environment.has_relay:
            raise InputError(f"{found.name!r} needs Relay, which TVM {environment.version} lacks.")
        variant = _on(variant, environment)
        options["tvm"] = environment.name
    change = replace(found, options=options).options_text
    name = f"{found.name} {change}".strip() if label is None else str(label)
    origin = found.origin or found.name
    return replace(variant, name=name, origin=origin, options={**found.options, **options})


def named_like(build: Build) -> str:
    """Return the name of the target that has this build's executor or code generator."""
    return f"relay-{build.executor}" if build.needs_relay else str(build.target["kind"])


def target_of(build: Build, environment: Environment) -> Target:
    """Return a target for a report's build, with the name and options that a user would give."""
    base = _from_json(build.target)
    if build.needs_relay or len(build.target) == 1:
        base = next((named for named in list_targets() if named.name == named_like(build)), base)
    build = replace(build, arm_runtime=base.tvm_build.arm_runtime)
    base = replace(base, build=build, options=options_of(build))
    return _naming_own_build(_on(base, environment))


def find_targets(
    given: TargetChoice, *, tvm: TvmChoice = None, **options: Any
) -> tuple[Target, ...]:
    """Return the `described_targets`. Some may be `unavailable`, but at least one can run here."""
    chosen = described_targets(given, tvm=tvm, **options)
    require_some_available(chosen)
    return tuple(map(_naming_own_build, chosen))


def require_some_available(chosen: Sequence[Target]) -> None:
    """Raise `InputError` if none of the targets can run, or if a TVM of theirs is not installed."""
    blocked = [pair for pair in chosen if pair.build and not pair.environment.installed]
    if all(pair.unavailable for pair in chosen):
        blocked += chosen
    if blocked:
        reason = blocked[0].unavailable or ""
        stop = "" if reason.endswith("?") else "."
        raise InputError(f"The target {blocked[0].name!r} cannot run here: {reason}{stop}")


def described_targets(
    given: TargetChoice, *, tvm: TvmChoice = None, **options: Any
) -> tuple[Target, ...]:
    """Return each target once on each TVM that supports it, with the options that it takes.

    An option that a target has already set keeps its value.
    """
    bases = list(map(_find, _listed("llvm" if given is None else given)))
    if options.get("passes") is not None:
        bases = [replace(base, has_given_passes=True) for base in bases]
    elif given is None and options.get("pipeline") is None:
        bases = [replace(bases[0], as_reported=True, on_any_tvm=True)]
    if not bases:
        raise InputError("No target is chosen. Choose at least one, such as llvm.")
    options = checked_options(options)
    for name in options:
        if not any(takes(base, name) for base in bases):
            raise InputError(f"None of the chosen targets has the option {name}.")
    environments = [] if tvm is None else list(map(find_environment, _listed(tvm)))
    chosen: list[Target] = []
    for base in bases:
        fitting = {k: v for k, v in options.items() if takes(base, k) and k not in base.options}
        for variant in _on_each(with_current_sources(with_options(base, fitting)), environments):
            if variant not in chosen:
                chosen.append(variant)
    return tuple(chosen)


def _on_each(base: Target, environments: list[Environment]) -> list[Target]:
    if base.build is None or "tvm" in base.options:
        return [base]
    suitable = [tvm for tvm in environments if tvm.has_relay or not _needs_relay(base)]
    pinned = replace(base, on_any_tvm=False)
    return [_naming_own_build(_on(pinned, tvm)) for tvm in suitable] or [base]


def _on(base: Target, environment: Environment) -> Target:
    if base.build is None:
        return base
    lacks = base.lacks
    if not _needs_relay(base):
        lacks |= relax_lacks(base.build, release_for(environment.release))
    return replace(base, environment=environment, lacks=lacks)


def _naming_own_build(base: Target) -> Target:
    """Name a user's own TVM build in the options, since two builds may share a version number."""
    if not base.environment.is_own_build:
        return base
    return replace(base, options={**base.options, "tvm": base.environment.name})


def _needs_relay(base: Target) -> bool:
    return base.build is not None and base.build.needs_relay


def _find(given: TargetLike) -> Target:
    if isinstance(given, Target):
        return given
    if isinstance(given, Mapping) or str(given).lstrip().startswith("{"):
        return _from_json(given)
    for named in list_targets():
        if named.name == given:
            return named
    raise InputError(f"There is no target {given!r}. {_choices()}")


def _from_json(given: str | Mapping[str, Any]) -> Target:
    try:
        # Round-trip through text, so that only plain data can reach a script.
        plain = json.loads(given) if isinstance(given, str) else dict(given)
        text = json.dumps(plain, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InputError(f"The target {given} is not JSON: {error}.") from None
    if not isinstance(plain.get("kind"), str):
        raise InputError(f'The target {text} needs a "kind", such as "llvm".')
    found = on_its_device(Target(text, "Given as JSON", Build(json.loads(text))))
    return _on(replace(found, origin=text), default_environment())


def _listed(given: Any) -> list[Any]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return list(given) if is_many else [given]


def _choices() -> str:
    return f"Choose from {', '.join(named.name for named in list_targets())}, or a JSON target."
