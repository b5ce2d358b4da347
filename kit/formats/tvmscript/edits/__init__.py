"""Typed edits of a TVMScript module, which keep what they do not touch as it was written."""
