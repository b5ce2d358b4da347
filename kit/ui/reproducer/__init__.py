"""The reproducer, which takes a bug report."""
