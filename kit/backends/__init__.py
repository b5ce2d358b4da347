"""Lowering programs to what TVM takes, as text that stands alone."""

from kit.backends.gaps import Unsupported
from kit.backends.relax import relax_module

__all__ = ["Unsupported", "relax_module"]
