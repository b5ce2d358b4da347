"""The probe that runs a trusted script and records how it uses TVM."""
