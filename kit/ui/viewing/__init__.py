"""The viewer, which shows a program as a graph and as text, and the editor built on it."""
