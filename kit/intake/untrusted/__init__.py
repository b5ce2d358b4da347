"""Working out what a report's Python does, without running it.

`interpreter` follows the code over plain data. `library` and `arrays` have the functions of Python
and NumPy that it may call. `tvm_functions` and `stand_ins` take TVM's place, and note what TVM is
asked to do. Whatever else the code uses is not understood, and the first such line is reported.
"""
