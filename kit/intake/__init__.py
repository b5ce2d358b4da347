"""Turns a pasted or saved bug report into a program that can be run."""

from kit.intake.report import Report, candidates, python_in, read, read_file

__all__ = ["Report", "candidates", "python_in", "read", "read_file"]
