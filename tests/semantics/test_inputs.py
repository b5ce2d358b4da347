import json
import re

import numpy as np
import pytest

import kit
from kit.semantics.arrays import array_from_json, array_to_json
from kit.semantics.inputs import input_sets_for

PROGRAM = kit.parse("def @main(%x: Tensor[(2), float32], %n: int8) { (%x, %n) }")
X = {"dtype": "float32", "shape": [2], "values": [1.5, -2]}


def as_lists(input_sets):
    return [{name: array.tolist() for name, array in inputs.items()} for inputs in input_sets]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "contents", [{"x": X, "n": 3}, {"%n": 3.0, "%x": [1.5, -2]}, [{"x": X, "n": 3}]]
)
def test_json_as_people_write_it(contents, encoding, tmp_path):
    path = tmp_path / "inputs.json"
    path.write_text(json.dumps(contents, indent=2), encoding, newline="\r\n")
    assert as_lists(input_sets_for(PROGRAM, path)) == [{"x": [1.5, -2], "n": 3}]


def test_npz_is_read_but_never_unpickled(tmp_path):
    np.savez(tmp_path / "good.npz", x=np.array([1.5, -2], ">f4"), n=np.int8(3))
    (inputs,) = input_sets_for(PROGRAM, tmp_path / "good.npz")
    assert inputs["x"].tobytes() == np.float32([1.5, -2]).tobytes()
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    with pytest.raises(kit.InputError, match=r"not a JSON or \.npz file"):
        input_sets_for(PROGRAM, tmp_path / "objects.npz")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": X}, "no value for %n, which has type int8"),
        ({"x": X, "n": 1, "m": 1}, "no parameter %m"),
        ({"x": X, "n": 1, "%n": 2}, "given twice"),
        ({"x": np.zeros(2), "n": 1}, "%x must be Tensor[(2), float32], but it is Tensor[(2), fl"),
        ({"x": [1, 2, 3], "n": 1}, "but it is Tensor[(3), float32]"),
        ({"x": X, "n": 300}, "%n: 300 cannot be represented in int8"),
        ({"x": X, "n": 1.5}, "1.5 cannot be represented in int8"),
        ({"x": [1e99, 0], "n": 1}, "too large for float32"),
        ({"x": [1, None], "n": 1}, "None is not a number"),
        ({"x": [[1], [1, 2]], "n": 1}, "differ in length"),
        ({"x": X | {"shape": [3]}, "n": 1}, '"shape" is [3]'),
        ({"x": [np.zeros((2, 2)), np.zeros((2, 3))], "n": 1}, "differ in length"),
        ({"x": X | {"shape": [0, 10**30], "values": []}, "n": 1}, "must be a list of extents"),
        ([1, 2], "expected tensors by parameter name"),
        ("missing.json", "cannot read missing.json"),
    ],
)
def test_wrong_inputs(given, message):
    with pytest.raises(kit.InputError, match=re.escape(message)):
        input_sets_for(PROGRAM, given)


@pytest.mark.parametrize(
    "array",
    [
        np.float32(["nan", "-inf", 0.1, -0.0]),
        np.zeros((0, 2), "int8"),
        np.asarray(2**64 - 1, "uint64"),
    ],
)
def test_json_round_trip(array):
    again = array_from_json(json.loads(json.dumps(array_to_json(array), allow_nan=False)))
    assert (again.dtype, again.shape, again.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


def test_a_file_carries_its_input_sets():
    program = kit.generate(3)
    assert as_lists(input_sets_for(kit.parse(program.astext()))) == as_lists(program.input_sets)


def test_seeded_inputs_are_positive_where_that_is_needed():
    inputs, *_ = input_sets_for(kit.parse("def @main(%x: Tensor[(40), int32]) { 1 / %x }"))
    assert inputs["x"].min() > 0


def test_an_input_too_large_to_make_is_named():
    program = kit.parse("def @main(%x: Tensor[(1000000000, 1000000000), int8]) { %x }")
    with pytest.raises(kit.InputError, match=r"%x: .* is too large for an input"):
        input_sets_for(program)
