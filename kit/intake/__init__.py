"""From a bug report, as it is pasted or saved, to something that can be run."""

from kit.intake.report import Report, candidates, python_in, read, read_file

__all__ = ["Report", "candidates", "python_in", "read", "read_file"]
