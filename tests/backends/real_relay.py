"""Helpers that run the queries in `inside_tvm.py` on real Relay."""

import re
from itertools import zip_longest
from pathlib import Path

from kit.backends.script import script_for
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.runner.targets import find_targets
from kit.workers.pool import call_script

QUESTIONS = Path(__file__).with_name("inside_tvm.py").read_text()
#: Relay reports the generic type of a global or constructor, and the kit its instantiated type.
NOT_COMPARED = (n.Block, n.Global, n.ConstructorFunction)


def ask(program, question, **arguments):
    (target,) = find_targets("relay-interpreter")
    script = script_for(program, target.build, []) + QUESTIONS
    return call_script(target.environment, script, question, **arguments)


def type_differences(program):
    """Return the number of nodes compared, and the places where Relay's type differs.

    Relay leaves a hole, `_`, in the type of some nested `Nil`s. The rest of that type must agree.
    """
    theirs = ask(program, "typed_nodes")
    count, differences = 0, []
    for name, function in program.module.functions.items():
        ours = [
            str(program.types[node])
            for node in walk(function)
            if isinstance(node, n.Expr | n.Var) and not isinstance(node, NOT_COMPARED)
        ]
        count += len(ours)
        for mine, (kind, real) in zip_longest(ours, theirs[name], fillvalue=("nothing", "")):
            if not re.fullmatch(re.sub(r"\b_\b", ".+", re.escape(real)), str(mine)):
                differences.append(f"a {kind} in @{name} is {real}, and the kit has {mine}")
    return count, differences
