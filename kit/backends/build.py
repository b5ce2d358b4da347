"""How TVM is asked to build a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kit.backends.respelling import Respelling


@dataclass(frozen=True)
class Build:
    #: TVM's target, as the dictionary that `tvm.target.Target` takes.
    target: Mapping[str, object]
    #: Names in `relax.transform`. They run in order, before TVM's own pipeline.
    passes: tuple[str, ...] = ()
    #: Passes to leave out, whether of `passes` or of TVM's own pipeline.
    disabled_passes: tuple[str, ...] = ()
    #: Options of the pass context.
    config: Mapping[str, object] = field(default_factory=dict)
    #: The first that covers a call spells it.
    respellings: tuple[Respelling, ...] = ()

    @property
    def needs_c_compiler(self) -> bool:
        return self.target["kind"] == "c"

    @property
    def for_host_cpu(self) -> bool:
        return self.target.get("mcpu") == "native"
