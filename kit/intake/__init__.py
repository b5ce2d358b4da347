"""From a bug report, as it is pasted or saved, to something that can be run."""

from kit.intake.onnx_model import OnnxModel
from kit.intake.report import Report, candidates, python_in, read, read_file
from kit.intake.suggestion import Suggestion

__all__ = ["OnnxModel", "Report", "Suggestion", "candidates", "python_in", "read", "read_file"]
