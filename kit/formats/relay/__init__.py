"""Relay programs, in the kit's own IR."""
