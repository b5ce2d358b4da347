"""One module for each family of operators. Each module lists its operators in `OPERATORS`."""
