"""Every call that the generator avoids for Relay really fails on Relay."""

import numpy as np
import pytest

from kit.ops import lookup
from kit.runner.relay_targets import FAULTY

pytestmark = [pytest.mark.other_tvm, pytest.mark.usefixtures("real_relay")]


@pytest.mark.parametrize(
    ("fault", "entry"), [(fault, entry) for fault in FAULTY for entry in FAULTY[fault]]
)
def test_an_avoided_call_triggers_its_fault(fault, entry, run_text):
    name, dtype = entry.split(":")
    operands = ", ".join(["%x", "%y"][: len(lookup(name).inputs)])
    attributes = ", eps=0.001f, axis=[0]" * (name == "nn.l2_normalize")
    tensor = f"Tensor[(4), {dtype}]"
    text = f"def @main(%x: {tensor}, %y: {tensor}) {{ {name}({operands}{attributes}) }}"
    values = np.full(4, 0.5 if name in ("asin", "acos", "atanh") else 2, dtype)
    row = run_text(text, "relay-interpreter", inputs={"x": values, "y": values})[0]
    assert (row.verdict.is_fault, row.known) == (True, fault)
