"""Ports a module from one release's TVMScript syntax to another's."""
