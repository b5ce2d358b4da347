"""What each of Relax's operators means, in the kit's operators.

A rule has the signature of its function in `R`, and gives Relax's meaning, which is not always that
of Relay's namesake. Where versions disagree or the meaning is in doubt, it raises `Untranslatable`.
"""

from kit import ops
from kit.formats.tvmscript.translation.operators import elementwise, layers, layout, positions, sums
from kit.formats.tvmscript.translation.operators.rule import Rule
from kit.formats.tvmscript.translation.terms import Term, Untranslatable, op
from kit.ops.table import BUILT_IN

RULES: dict[str, Rule] = {
    name: rule
    for family in (elementwise, layout, positions, sums, layers)
    for name, rule in family.RULES.items()
}


def rule_for(name: str) -> Rule:
    """A user's own operator is read back if it has no attributes, and Relax calls it the same."""
    if name in RULES:
        return RULES[name]
    if name in BUILT_IN or name not in ops.OPERATORS or ops.lookup(name).attributes:
        raise Untranslatable(f"the reference has no R.{name}")

    def namesake(*args: Term) -> Term:
        return op(name, *args)

    return namesake
