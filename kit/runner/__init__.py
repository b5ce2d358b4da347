"""Running programs on TVM in supervised workers, and turning what happens into verdicts."""
