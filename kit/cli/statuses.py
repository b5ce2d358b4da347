"""The command's exit statuses, other than 0."""

FAULT_SEEN = 1
BAD_CALL = 2
KIT_BUG = 3
INCONCLUSIVE = 4
