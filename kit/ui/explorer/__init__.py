"""The explorer, which generates, draws and runs programs."""
