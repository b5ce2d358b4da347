"""Finding a failure's cause, reducing its program, and writing a report."""
