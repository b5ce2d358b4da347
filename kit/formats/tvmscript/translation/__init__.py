"""Translates a Relax function to the kit's IR, so that the reference can evaluate it."""
