"""How TVM is asked to build a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kit.backends.pass_specs import name_of
from kit.backends.respelling import Respelling

_APPROXIMATING = ("FastMath", "FastMathTransform", "ToMixedPrecision")
_REGROUPING = ("AdjustMatmulOrder", "ExpandMatmulOfSum")
#: Relay's passes that are sequences, and so would skip their members above the opt level.
_SEQUENCES = {
    "FoldScaleAxis": ("BackwardFoldScaleAxis", "ForwardFoldScaleAxis", "FoldConstant"),
    "BatchingOps": ("CombineParallelConv2D", "CombineParallelDense", "CombineParallelBatchMatmul"),
}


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
    respellings: tuple[Respelling, ...] = ()
    #: Names in `kit.backends.rewrites`, applied to the program in order.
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
    def compiles_as_it_runs(self) -> bool:
        return self.executor == "interpreter"

    @property
    def pass_names(self) -> list[str]:
        return list(map(name_of, self.passes))

    @property
    def passes_to_run(self) -> list[str]:
        asked = (spec for spec in self.passes if name_of(spec) not in self.disabled_passes)
        members = (each for spec in asked for each in _SEQUENCES.get(spec, (spec,)))
        return [name for name in members if name not in self.disabled_passes]

    @property
    def regrouping_pass(self) -> str | None:
        """One that is meant to sum in another order than the program's, and so rounds otherwise."""
        return next((name for name in self.passes_to_run if name in _REGROUPING), None)

    @property
    def fast_math(self) -> bool:
        """Whether LLVM may break any of IEEE's rules, or TVM may approximate or narrow floats."""
        passes = {*self.pass_names, *(["FastMath"] if (self.opt_level or 0) >= 4 else [])}
        return bool(passes.intersection(_APPROXIMATING).difference(self.disabled_passes)) or any(
            on for key, on in self.target.items() if key.startswith("fast-math")
        )

    def without_fast_math(self) -> "Build":
        return replace(
            self,
            target={key: self.target[key] for key in self.target if "fast-math" not in key},
            disabled_passes=(*self.disabled_passes, *_APPROXIMATING),
        )

    @property
    def needs_c_compiler(self) -> bool:
        return self.target["kind"] == "c" or self.executor == "aot"

    @property
    def for_host_cpu(self) -> bool:
        return self.target.get("mcpu") == "native"
