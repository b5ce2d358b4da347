"""The formats in which a program can arrive. `format.py` defines their interface."""
