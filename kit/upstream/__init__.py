"""Facts about TVM, as data: its releases, its passes and the stages of a build."""
