"""The pass viewer, and the panes that show diffs and code."""
