"""Translating a Relax function into the kit's IR, so that the reference can evaluate it."""
