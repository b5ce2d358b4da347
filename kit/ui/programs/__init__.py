"""The program that a widget shows: its settings, where it came from, and its edits."""
