"""The named targets, and from what a user says to the targets that are meant."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from kit.backends.build import Build
from kit.errors import InputError
from kit.runner.device_targets import device_targets, on_its_device
from kit.runner.options import checked_options, options_of, takes, with_options
from kit.runner.relay_targets import RELAY_TARGETS
from kit.runner.target import Target
from kit.upstream.releases import release_for
from kit.workers.environment import Environment
from kit.workers.tvms import TvmName, default_environment, find_environment, relay_environment

#: A name, or TVM's own description of a target as a dictionary or as JSON.
TargetLike: TypeAlias = Target | str | Mapping[str, Any]
#: None is "llvm", or for a report with code of its own, whatever that builds.
TargetChoice: TypeAlias = TargetLike | Iterable[TargetLike] | None
TvmChoice: TypeAlias = TvmName | Environment | Sequence[TvmName | Environment] | None

# TVM's "zero" pipeline, after the pass that makes the dataflow blocks within which it fuses.
_FUSION = (
    "ConvertToDataflow",
    "LegalizeOps",
    "AnnotateTIROpPattern",
    "FoldConstant",
    "FuseOps",
    "FuseTIR",
)

# TVM's JIT makes machine code at LLVM's highest level, whatever the target's. These choose as
# level 0 does: the quick instruction selector and register allocator (2 is LLVM's "false"), and no
# loop strength reduction. TVM sets them only while it works on this module.
_QUICK_CODEGEN = ["-fast-isel", "-optimize-regalloc:uint=2", "-disable-lsr"]

_TARGETS = (
    Target("reference", "The kit's NumPy interpreter, which judges the others", None),
    Target("llvm", "TVM's defaults, untouched", Build({"kind": "llvm"})),
    Target(
        "llvm-fused",
        "LLVM, with constants folded and operators fused",
        Build({"kind": "llvm"}, passes=_FUSION),
    ),
    Target(
        "llvm-native",
        "LLVM, with all the instructions of this machine's CPU",
        Build({"kind": "llvm", "mcpu": "native"}),
    ),
    Target(
        "llvm-quick",
        "The cheapest to compile: LLVM's opt level 0, and kernels that do not check arguments",
        Build(
            {"kind": "llvm", "opt-level": 0, "cl-opt": _QUICK_CODEGEN},
            config={"tirx.disable_assert": True},
        ),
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
    """Each on the TVM that it uses unless another is chosen."""
    relay, default = relay_environment(), default_environment()
    named = (*_TARGETS, *device_targets())
    return tuple(_on(each, relay if _needs_relay(each) else default) for each in named)


def target(
    base: TargetLike,
    *,
    tvm: TvmName | Environment | None = None,
    label: str | None = None,
    **options: Any,
) -> Target:
    """A variant of a named target, or of one that is given as TVM's JSON.

    The options are `opt_level`, `cpu`, `fast_math`, `vm_mode`, `passes`, `pipeline` and `checks`.
    Its rows call it `label`, or else by its name and options.
    """
    found, options = _find(base), checked_options(options)
    if refused := [name for name in options if not takes(found, name)]:
        raise InputError(f"The target {found.name!r} has no {refused[0]}.")
    if tvm is not None and found.build:
        environment = find_environment(tvm)
        if _needs_relay(found) and not environment.has_relay:
            raise InputError(f"{found.name!r} needs Relay, which TVM {environment.version} lacks.")
        found = _on(found, environment)
        options["tvm"] = environment.name
    change = replace(found, options=options).options_text
    variant = with_options(found, {name: options[name] for name in options if name != "tvm"})
    name = f"{found.name} {change}".strip() if label is None else str(label)
    origin = found.origin or found.name
    return replace(variant, name=name, origin=origin, options={**found.options, **options})


def named_like(build: Build) -> str:
    """The name of the target that has this build's executor or code generator."""
    return f"relay-{build.executor}" if build.needs_relay else str(build.target["kind"])


def target_of(build: Build, environment: Environment) -> Target:
    """The target for a report's own build, under the name and options that a user would give."""
    base = _from_json(build.target)
    if build.needs_relay or len(build.target) == 1:
        base = next((named for named in list_targets() if named.name == named_like(build)), base)
    assert base.build
    build = replace(build, arm_runtime=base.build.arm_runtime)
    return _naming_own_build(
        _on(replace(base, build=build, options=options_of(build)), environment)
    )


def find_targets(
    given: TargetChoice, *, tvm: TvmChoice = None, **options: Any
) -> tuple[Target, ...]:
    """Each once, and all able to run here. `described_targets` has the rest."""
    chosen = described_targets(given, tvm=tvm, **options)
    for each in chosen:
        if reason := each.unavailable:
            raise InputError(f"The target {each.name!r} cannot run here: {reason}.")
    return tuple(map(_naming_own_build, chosen))


def described_targets(
    given: TargetChoice, *, tvm: TvmChoice = None, **options: Any
) -> tuple[Target, ...]:
    """Each target on each `tvm` that suits it, with the options that it takes and has not set."""
    bases = list(map(_find, _listed("llvm" if given is None else given)))
    if options.get("passes") is not None:
        bases = [replace(each, has_given_passes=True) for each in bases]
    elif given is None and options.get("pipeline") is None:
        bases = [replace(bases[0], as_reported=True, on_any_tvm=True)]
    if not bases:
        raise InputError(f"No target is chosen. {_choices()}")
    options = checked_options(options)
    for name in options:
        if not any(takes(base, name) for base in bases):
            raise InputError(f"None of the chosen targets has the option {name}.")
    environments = [] if tvm is None else list(map(find_environment, _listed(tvm)))
    chosen: list[Target] = []
    for base in bases:
        fitting = {n: v for n, v in options.items() if takes(base, n) and n not in base.options}
        for each in _on_each(with_options(base, fitting), environments):
            if each not in chosen:
                chosen.append(each)
    return tuple(chosen)


def _on_each(base: Target, environments: list[Environment]) -> list[Target]:
    if base.build is None or "tvm" in base.options:
        return [base]
    suitable = [each for each in environments if each.has_relay or not _needs_relay(base)]
    pinned = replace(base, on_any_tvm=False)
    return [_naming_own_build(_on(pinned, each)) for each in suitable] or [base]


def _on(base: Target, environment: Environment) -> Target:
    if base.build is None:
        return base
    lacks = base.lacks
    if not _needs_relay(base) and not release_for(environment.release).has_mutable_lists:
        lacks |= {"refs"}
    return replace(base, environment=environment, lacks=lacks)


def _naming_own_build(base: Target) -> Target:
    """Two builds may have one version number, so the rows' options name a user's own."""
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
    for each in list_targets():
        if each.name == given:
            return each
    raise InputError(f"There is no target {given!r}. {_choices()}")


def _from_json(given: str | Mapping[str, Any]) -> Target:
    try:
        # Through text, so that nothing but plain data can reach a script.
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
    return f"Choose from {', '.join(each.name for each in list_targets())}, or give TVM's JSON."
