"""Real Relay's executors, as targets."""

from kit.backends.build import Build
from kit.ir.types import SIGNED, UNSIGNED
from kit.runner.target import Target

_FLOAT16_LESS = ("asin", "acos", "atan", "asinh", "acosh", "atanh", "erf")
#: By catalogued fault, the calls that the generator avoids because they do not compile.
FAULTY = {
    "relay-unsigned-sign": [f"sign:{dtype}" for dtype in UNSIGNED],
    "relay-l2-normalize-dtype": ["nn.l2_normalize:float16", "nn.l2_normalize:float64"],
    "relay-float16-intrinsics": [f"{name}:float16" for name in _FLOAT16_LESS],
    "third-party-build-dbg-declare": [
        f"{name}:{dtype}" for name in ("floor_divide", "floor_mod") for dtype in SIGNED
    ],
}
# The idiom meets `relay-device-domains`.
_FAULTY = frozenset({"function_type_arguments"}).union(*FAULTY.values())
# These meet `relay-vm-field-alias`, `-overwrites-arm-result` and `-nested-patterns`.
_VM_LACKS = _FAULTY | {"refs", "aliases_in_arms", "nested_constructors"}
_FIRST_ORDER = _FAULTY | {"adt", "closures", "refs", "recursion", "branches", "dynamic"}


def _target(executor: str, description: str, lacks: frozenset[str]) -> Target:
    build = Build({"kind": "llvm"}, executor=executor)
    return Target(f"relay-{executor}", description, build, lacks=lacks)


RELAY_TARGETS = (
    _target("interpreter", "Real Relay's interpreter, which has the whole language", _FAULTY),
    _target("vm", "Real Relay's virtual machine, which has no refs", _VM_LACKS),
    _target("graph", "Real Relay's graph executor: operators and tuples", _FIRST_ORDER),
    _target("aot", "Real Relay, compiled ahead of time: operators and tuples", _FIRST_ORDER),
)
