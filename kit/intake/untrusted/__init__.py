"""Static analysis of a report's Python, which is never run.

`interpreter` and `expressions` interpret a subset of Python over plain data. `library` has the
Python and NumPy functions that a script may call. `tvm_functions` and `stand_ins` replace TVM, and
record what it is asked to do. Anything else is not understood, and the first such line is reported.
"""
