import subprocess
from pathlib import Path

import numpy as np
import pytest

import kit

PRINTER = Path(__file__).with_name("print_network.py")


@pytest.mark.other_tvm
@pytest.mark.parametrize("name", ["mlp", "resnet-18", "mobilenet", "squeezenet", "lstm", "dcgan"])
@pytest.mark.sweep(every=3)
def test_a_network_that_real_relay_prints_loads_draws_and_runs(name, need_tvm, tmp_path):
    relay = need_tvm("0.19")
    subprocess.run([relay.python, PRINTER, name, tmp_path], env=relay.variables, check=True)
    program = kit.load(tmp_path / "program.relay")
    assert "<svg" in program.svg()

    table = kit.run(program, ["reference", "llvm"], tmp_path / "inputs.npz", timed=False)
    assert list(table.verdict) == ["ok", "ok"], list(table.message)
    with np.load(tmp_path / "outputs.npz") as archive:
        expected = list(archive.values())
    assert all(array.std() > 0 for array in expected)
    for outputs in table.outputs:
        for actual, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-5 * np.abs(wanted).max())
