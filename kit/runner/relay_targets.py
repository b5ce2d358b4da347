"""Real Relay's executors, as targets."""

from kit.backends.build import Build
from kit.runner.target import Target

# TVM fails where a type parameter stands for a function: `relay-device-domains`.
_FAULTY = frozenset({"function_type_arguments"})
_FIRST_ORDER = _FAULTY | {"adt", "closures", "refs", "recursion", "branches", "dynamic"}


def _target(executor: str, description: str, lacks: frozenset[str]) -> Target:
    build = Build({"kind": "llvm"}, executor=executor)
    return Target(f"relay-{executor}", description, build, lacks=lacks)


RELAY_TARGETS = (
    _target("interpreter", "Real Relay's interpreter, which has the whole language", _FAULTY),
    _target("vm", "Real Relay's virtual machine, which has no refs", _FAULTY | {"refs"}),
    _target("graph", "Real Relay's graph executor: operators and tuples", _FIRST_ORDER),
    _target("aot", "Real Relay, compiled ahead of time: operators and tuples", _FIRST_ORDER),
)
