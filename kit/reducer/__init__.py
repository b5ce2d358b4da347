"""Test-case reduction, independent of TVM: typed edits shrink a program while it still fails."""
