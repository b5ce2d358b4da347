"""ONNX models, which each TVM imports with its own importer."""
