"""The formats in which a program can arrive. `format.py` has the interface that each implements."""
