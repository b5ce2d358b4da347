"""The false-positive filters. This is the only package that decides whether TVM is at fault."""
