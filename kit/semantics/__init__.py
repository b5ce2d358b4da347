"""What programs mean: their types, their values, and whether a result agrees."""
