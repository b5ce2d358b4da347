"""Widgets for teaching. Each lesson is a function from its controls' values to slides."""

from kit.lessons.evaluating import evaluation
from kit.lessons.faulting import fault
from kit.lessons.generating import generation
from kit.lessons.inferring import inference
from kit.lessons.judging import rounding
from kit.lessons.optimising import passes

__all__ = ["evaluation", "fault", "generation", "inference", "passes", "rounding"]
