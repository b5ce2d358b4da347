"""TVMScript modules, which run as they were written.

This package works on Python's syntax tree. It does not import TVM, and never evaluates the text.
"""
