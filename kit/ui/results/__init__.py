"""The explorer's table of results."""
