"""What every widget is built from: panels, messages, background tasks and highlighting."""
