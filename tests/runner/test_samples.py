"""The sample programs give the outputs that real Relay gave."""

import json

import numpy as np
import pytest

from kit.semantics.arrays import array_from_json


@pytest.mark.parametrize(
    "target",
    [
        "reference",
        "llvm",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("llvm-fused", "llvm-native", "llvm-quick", "c")
        ),
    ],
)
def test_sample(run_text, sample, target):
    rows = run_text((sample / "program.relay").read_text(), target, inputs=sample / "inputs.json")
    assert rows[-1].verdict == "ok", rows
    expected = map(array_from_json, json.loads((sample / "expected.json").read_text()))
    for actual, wanted in zip(rows[-1].outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)
