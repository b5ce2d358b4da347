"""Hunts: fuzzing campaigns that try many programs and group the failures into distinct faults."""
