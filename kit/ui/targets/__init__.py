"""The explorer's choice of targets, variants and TVM versions."""
