"""The TVM installations on this machine, and the supervised processes that run scripts on them."""
