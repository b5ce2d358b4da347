"""Typed edits of the kit's own IR."""
