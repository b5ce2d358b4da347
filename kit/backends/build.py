"""The description of one TVM build: its target, passes, executor and workarounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from kit.backends.operator_rewrites import OperatorRewrite
from kit.backends.pass_sources import PassSource
from kit.backends.pass_specs import is_own_pass, name_of, own_pass_in
from kit.backends.schedules.specs import own_function_in
from kit.backends.styles.names import Style
from kit.errors import NeedsTrust
from kit.upstream.passes import FAST_MATH_SETTING, Language, PassFacts, facts_of, passes_where

#: TVM's code generator rejects what these styles write, and no pipeline runs these passes.
_STYLES_PASSES = {Style.LOCAL_FUNCTIONS: "LambdaLift", Style.DEVICES: "RealizeVDevice"}

# TVM's JIT generates machine code at LLVM's highest opt level, whatever the target says. These
# flags restore level 0's choices: fast instruction selection and register allocation (2 is LLVM's
# "false"), and none of these optimisations. TVM sets them only while it compiles this module.
_OPTIMISATIONS = (
    *("lsr", "cgp", "constant-hoisting", "peephole", "machine-licm", "machine-cse"),
    *("machine-sink", "copyprop", "branch-fold", "tail-duplicate", "block-placement"),
)
_QUICK_CODEGEN = [
    *("-fast-isel", "-optimize-regalloc:uint=2", "-enable-misched=false"),
    *(f"-disable-{name}" for name in _OPTIMISATIONS),
    # Nothing reads the locations of variables that TVM's debug information asks for.
    *(f"-livedebugvalues-input-{name}-limit:uint=0" for name in ("bb", "dbg-value")),
]


@dataclass(frozen=True)
class Build:
    #: TVM's target, as the dictionary that `tvm.target.Target` takes.
    target: Mapping[str, object]
    #: Passes to run first, in order, in the syntax of `pass_specs`.
    passes: tuple[str, ...] = ()
    #: Passes to skip, both in `passes` and in TVM's own pipeline.
    disabled_passes: tuple[str, ...] = ()
    #: The `config` of TVM's `PassContext`.
    config: Mapping[str, object] = field(default_factory=dict)
    #: The first rewrite that covers a call applies. On Relay, its `usual()` applies the next one.
    operator_rewrites: tuple[OperatorRewrite, ...] = ()
    #: Names in `kit.backends.program_rewrites`, applied to the program in order.
    rewrites: tuple[str, ...] = ()
    #: How a Relay program is lowered to Relax, as names in `kit.backends.styles.names`.
    style: tuple[str, ...] = ()
    #: Whether to hide each closure's symbolic extents behind a wrapper with untyped parameters.
    wraps_closures: bool = False
    #: Whether to legalise arithmetic with each scalar constant as a tensor, which TIR cannot fold.
    hides_scalars: bool = False
    #: "relax", or one of real Relay's: "interpreter", "vm", "graph" or "aot".
    executor: str = "relax"
    #: The `opt_level` of the `PassContext`. LLVM's optimisation level is in `target`.
    opt_level: int | None = None
    #: The name of a pipeline to run after `passes`.
    pipeline: str | None = None
    #: How to schedule the kernels, after `pipeline`, in the syntax of `schedules.specs`.
    schedule: str | None = None
    #: Whether explicit steps are fitted to other kernels than the one that they were written for.
    adapts_steps: bool = False
    #: How Relax's VM executes: "bytecode" or "compiled".
    vm_mode: str = "bytecode"
    #: "well-formed" checks the module after each of `passes`; "round-trip" parses its text back.
    checks: tuple[str, ...] = ()
    #: Whether to give a program to a Relay executor that does not support all its constructs.
    allow_unsupported: bool = False
    #: The folder of TVM's runtime for Arm, if the code is to run under the emulator.
    arm_runtime: str | None = None
    #: Whether `passes` and `pipeline` run inside `with target:`, which some passes require.
    passes_see_target: bool = True
    #: Whether to stop after the passes, for a report that does not build the module.
    passes_only: bool = False
    #: Whether the build must treat NaN, infinities and signed zeros as IEEE 754 does.
    strict_floats: bool = False
    #: The code of the own passes and schedule, by file or module. Only trusted code is put here.
    sources: Mapping[str, PassSource] = field(default_factory=dict)

    @property
    def needs_relay(self) -> bool:
        return self.executor != "relax"

    @property
    def language(self) -> Language:
        return "relay" if self.needs_relay else "relax"

    @property
    def compiles_as_it_runs(self) -> bool:
        return self.executor == "interpreter"

    @property
    def pass_names(self) -> list[str]:
        return list(map(name_of, self.passes))

    @property
    def passes_to_run(self) -> list[str]:
        asked = (spec for spec in self.passes if name_of(spec) not in self.disabled_passes)
        members = chain(*(facts_of(spec, self.language).members or (spec,) for spec in asked))
        passes = [name for name in members if name not in self.disabled_passes]
        needed = (name for style, name in _STYLES_PASSES.items() if style in self.style)
        return passes + [name for name in needed if name not in passes]

    @property
    def own_homes(self) -> list[str]:
        """The files and modules that hold the user's own passes and schedule."""
        code = (*map(own_pass_in, self.passes), own_function_in(self.schedule))
        return list(dict.fromkeys(own.home for own in code if own))

    @property
    def own_names(self) -> list[str]:
        return list(dict.fromkeys(filter(is_own_pass, self.pass_names)))

    def without_own_passes(self) -> "Build":
        passes = tuple(spec for spec in self.passes if not is_own_pass(spec))
        return replace(self, passes=passes).with_needed_sources()

    def with_schedule(self, schedule: str | None) -> "Build":
        """With None, the operators are still legalised at the point where a schedule would be."""
        is_legalised = schedule or not self.schedule or "LegalizeOps" in self.passes
        passes = self.passes if is_legalised or self.pipeline else (*self.passes, "LegalizeOps")
        changed = replace(self, passes=passes, schedule=schedule, adapts_steps=False)
        return changed.with_needed_sources()

    def with_needed_sources(self) -> "Build":
        sources = {home: code for home, code in self.sources.items() if home in self.own_homes}
        return replace(self, sources=sources)

    @property
    def own_sources(self) -> dict[str, PassSource]:
        """The source of each of `own_homes`. Raises `NeedsTrust` if one has not been read."""
        if unread := [home for home in self.own_homes if home not in self.sources]:
            raise NeedsTrust(f"This build runs code from {unread[0]}")
        return {home: self.sources[home] for home in self.own_homes}

    @property
    def calls_per_pass(self) -> int:
        """InferType follows each Relay pass, and a check may follow each Relax pass."""
        return 2 if self.needs_relay or "well-formed" in self.checks else 1

    def passes_that(self, condition: Callable[[PassFacts], object]) -> list[str]:
        """Return the names of the passes that will run and whose facts meet the condition."""
        names = map(name_of, self.passes_to_run)
        return [name for name in names if condition(facts_of(name, self.language))]

    @property
    def binding_passes(self) -> list[str]:
        """The passes that will take their arguments from the first input set, having none."""
        return [name for name in self.passes_that(lambda facts: facts.binds) if name in self.passes]

    def without_passes(self, *names: str) -> "Build":
        """Return this build with the passes disabled, in `passes` and in TVM's own pipeline."""
        return replace(self, disabled_passes=tuple(dict.fromkeys((*self.disabled_passes, *names))))

    @property
    def fast_math(self) -> bool:
        """Whether LLVM may break IEEE 754 rules, or TVM may approximate or narrow floats."""
        by_level = (self.opt_level or 0) >= 4 and "FastMath" not in self.disabled_passes
        in_llvm = any(on for key, on in self.target.items() if key.startswith("fast-math"))
        in_passes = self.passes_that(lambda facts: facts.approximates)
        return by_level or in_llvm or bool(in_passes or self.config.get(FAST_MATH_SETTING))

    def without_fast_math(self) -> "Build":
        target = {key: value for key, value in self.target.items() if "fast-math" not in key}
        approximating = passes_where(self.language, lambda facts: facts.approximates)
        config = {name: value for name, value in self.config.items() if name != FAST_MATH_SETTING}
        return replace(self, target=target, config=config).without_passes(*approximating)

    def with_quick_code(self) -> "Build":
        """Return the build whose machine code costs least to make. TVM's passes are the same."""
        if self.target["kind"] != "llvm":
            return self
        target = {**self.target, "opt-level": 0, "cl-opt": _QUICK_CODEGEN}
        return replace(self, target=target, config={**self.config, "tirx.disable_assert": True})

    @property
    def needs_c_compiler(self) -> bool:
        return self.target["kind"] == "c" or self.executor == "aot"

    @property
    def runs_on_cpu(self) -> bool:
        return self.target["kind"] in ("llvm", "c")

    @property
    def is_for_generic_cpu(self) -> bool:
        return self.target["kind"] == "llvm" and not {"mcpu", "mattr", "mtriple"} & {*self.target}

    @property
    def for_host_cpu(self) -> bool:
        return self.target.get("mcpu") == "native"
