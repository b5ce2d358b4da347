"""A reduction searches with cheap builds, which must never decide its result."""

from dataclasses import replace

import pytest

import kit
from kit.backends.build import Build
from kit.backends.operator_rewrites import OperatorRewrite
from kit.runner.faults.records import find_fault, with_workarounds

PROGRAM = "def @main(%x: uint8, %y: uint8) { add(copy(%y), multiply(sign(%x), %y)) }"


def hiding_the_failure(build):
    return with_workarounds(build, [find_fault("unsigned-sign")])


def failing_elsewhere(build):
    spoilt = OperatorRewrite(["add", "multiply", "copy"], "R.sign({{ args[0] }})")
    hiding = hiding_the_failure(build)
    return replace(hiding, operator_rewrites=(spoilt, *hiding.operator_rewrites))


@pytest.mark.parametrize("cheap", [hiding_the_failure, failing_elsewhere])
def test_the_result_fails_in_a_real_build_whatever_cheap_ones_do(cheap, monkeypatch):
    monkeypatch.setattr(Build, "with_quick_code", cheap)
    reduction = kit.reduce(kit.parse(PROGRAM), "llvm")
    assert (reduction.nodes, reduction.row.known) == (3, "unsigned-sign")
    assert "sign" in reduction.program.constructs
    assert reduction.confirmed
