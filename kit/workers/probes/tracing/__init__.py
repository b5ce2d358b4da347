"""The probe that records the module after each pass of a build."""
