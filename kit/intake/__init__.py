"""From a bug report, as it is pasted or saved, to something that can be run."""

from kit.intake.driver import Suggestion
from kit.intake.onnx_model import OnnxModel
from kit.intake.report import Report, candidates, read, read_file

__all__ = ["OnnxModel", "Report", "Suggestion", "candidates", "read", "read_file"]
