"""The panel that reduces a failing program, in the explorer and the reproducer."""
