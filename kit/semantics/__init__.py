"""Type checking, the reference interpreter, inputs, and the comparison of results."""
