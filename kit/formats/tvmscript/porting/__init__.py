"""Porting a module from one release's TVMScript to another's."""
