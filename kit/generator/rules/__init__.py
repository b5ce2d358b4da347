"""The constructors for expressions, by construct. They choose nothing: they ask the policy."""

from kit.generator.rules import control, data, functions, library, motifs, recursion, refs, tensors

RULES = (
    *tensors.RULES,
    *control.RULES,
    *functions.RULES,
    *data.RULES,
    *refs.RULES,
    *recursion.RULES,
    *library.RULES,
    *motifs.RULES,
)
