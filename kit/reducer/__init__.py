"""Making a program smaller by typed edits, while a predicate holds. It knows no TVM."""
