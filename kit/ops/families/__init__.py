"""One module for each family of operators. Each lists its members in `OPERATORS`."""
