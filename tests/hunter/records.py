"""Records to fill a store with, without running a hunt."""

from kit.hunter.records import Occurrence, SeedResult
from kit.runner.target_spec import TargetSpec

FORMULA = '=HYPERLINK("x","é"); DROP TABLE results; <b>'
PLAN = {"seed": 0, "settings": {"depth": 2}}


def checked(seed):
    result = {"target": "llvm", "options": "", "verdict": "error", "message": FORMULA}
    occurrence = Occurrence(
        f"../{FORMULA}", TargetSpec("llvm", "0.27", "0.27"), "error", "run", FORMULA
    )
    text = "def @main(%x: int32) { %x }\n" + "// padding\n" * 500
    return SeedResult(seed, {}, text, 2, [result | {"stepped_around": False}], [occurrence])
