"""Looking inside a build: the IR after each pass, the generated code, and Relax's own tree."""
