import json
import pickle

import numpy as np
import pytest

import kit
from tests.intake.samples import MODULE, RELAY

TEXT = json.dumps({"x": {"dtype": "float32", "shape": [2], "values": [1.5, "nan"]}}, indent=2)


@pytest.mark.parametrize("program", [RELAY, MODULE])
@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"```json\r\n{TEXT}\r\n```\r\n".encode(),
        TEXT.replace("  2\n", "  2.0\n").replace('"nan"', "NaN").encode(),
    ],
)
def test_inputs_as_they_are_saved_give_the_clean_values(tmp_path, program, content):
    (tmp_path / "inputs.txt").write_bytes(content)
    [inputs] = kit.parse(program).inputs(tmp_path / "inputs.txt")
    np.testing.assert_array_equal(inputs["x"], np.array([1.5, np.nan], "float32"), strict=True)


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "inputs.pkl").write_bytes(pickle.dumps({"x": np.ones(2, "float32")}))
    with pytest.raises(kit.InputError, match=r"is a pickle.*numpy\.savez"):
        kit.parse(MODULE).inputs(tmp_path / "inputs.pkl")


@pytest.mark.parametrize("program", [RELAY, MODULE])
def test_an_npy_file_is_the_value_of_the_only_parameter(tmp_path, program):
    np.save(tmp_path / "any name.npy", np.array([1.5, 2], "float32"))
    [inputs] = kit.parse(program).inputs(tmp_path / "any name.npy")
    assert inputs["x"].tolist() == [1.5, 2]
