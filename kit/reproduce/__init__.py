"""From a failing program to its cause, its smallest form and a report."""
