"""Recognising the known faults of TVM, which `kit/runner/catalogue` describes."""
