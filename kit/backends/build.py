"""How TVM is asked to build a program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from kit.backends.operator_rewrites import OperatorRewrite
from kit.backends.pass_specs import name_of
from kit.upstream.passes import Language, PassFacts, facts_of, passes_where


@dataclass(frozen=True)
class Build:
    #: TVM's target, as the dictionary that `tvm.target.Target` takes.
    target: Mapping[str, object]
    #: As `pass_specs` writes them. They run in order, before all else.
    passes: tuple[str, ...] = ()
    #: Passes to leave out, whether of `passes` or of TVM's own pipeline.
    disabled_passes: tuple[str, ...] = ()
    #: Options of the pass context.
    config: Mapping[str, object] = field(default_factory=dict)
    #: The first that covers a call spells it. On Relay, its `usual` goes on to the next.
    operator_rewrites: tuple[OperatorRewrite, ...] = ()
    #: Names in `kit.backends.program_rewrites`, applied to the program in order.
    rewrites: tuple[str, ...] = ()
    #: "relax", or one of real Relay's: "interpreter", "vm", "graph" or "aot".
    executor: str = "relax"
    #: The pass context's. LLVM's is in `target`.
    opt_level: int | None = None
    #: A named pipeline, which follows `passes`.
    pipeline: str | None = None
    #: How Relax's VM executes: "bytecode" or "compiled".
    vm_mode: str = "bytecode"
    #: "well-formed" checks the module after each of `passes`; "round-trip" parses its text back.
    checks: tuple[str, ...] = ()
    #: Whether to hand a program to one of Relay's executors even if that lacks its constructs.
    despite_gaps: bool = False
    #: The folder of TVM's runtime for Arm, if the code is to run under the emulator.
    arm_runtime: str | None = None
    #: Whether `passes` and `pipeline` run with the target current, as some of them need.
    passes_see_target: bool = True
    #: Whether to stop after them, as a report that builds nothing does.
    passes_only: bool = False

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
        members = (x for spec in asked for x in facts_of(spec, self.language).members or (spec,))
        return [name for name in members if name not in self.disabled_passes]

    def passes_that(self, condition: Callable[[PassFacts], object]) -> list[str]:
        """The names of the passes that are to run and whose records meet the condition."""
        names = map(name_of, self.passes_to_run)
        return [name for name in names if condition(facts_of(name, self.language))]

    def without_passes(self, *names: str) -> "Build":
        """The same build with these passes disabled, in `passes` and in TVM's own pipeline."""
        return replace(self, disabled_passes=tuple(dict.fromkeys((*self.disabled_passes, *names))))

    @property
    def fast_math(self) -> bool:
        """Whether LLVM may break any of IEEE's rules, or TVM may approximate or narrow floats."""
        by_level = (self.opt_level or 0) >= 4 and "FastMath" not in self.disabled_passes
        in_llvm = any(on for key, on in self.target.items() if key.startswith("fast-math"))
        return by_level or in_llvm or bool(self.passes_that(lambda facts: facts.approximates))

    def without_fast_math(self) -> "Build":
        target = {key: value for key, value in self.target.items() if "fast-math" not in key}
        approximating = passes_where(self.language, lambda facts: facts.approximates)
        return replace(self, target=target).without_passes(*approximating)

    @property
    def needs_c_compiler(self) -> bool:
        return self.target["kind"] == "c" or self.executor == "aot"

    @property
    def for_host_cpu(self) -> bool:
        return self.target.get("mcpu") == "native"
