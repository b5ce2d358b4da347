"""The kit's verdicts on ONNX's node tests, checked against the standard's own outputs.

    python -m benchmarks.onnx_nodes [--match TEXT] [--target NAME] [--tvm VERSION] [--out DIR]

Every test whose inputs and outputs are plain tensors is given to `kit.run` with its inputs. The kit
never sees the standard's outputs. TVM's outputs are compared with them afterwards, at the test's
own tolerance: an `ok` where they differ, or a `mismatch` where they agree, is a contradiction.
DIR gets a log, from which the same command resumes. The exit status is 1 if any test contradicts.
"""

import argparse
import json
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import kit
from kit.ir.types import DTYPES

LOG = "log.jsonl"
#: The oracles answer for this many tests in a row, so that their process is started less often.
BATCH = 25
#: Of ONNX's tests. A few allow none.
DEFAULT_ATOL = 1e-7


def plain_tests():
    """Each test's name, model, inputs, outputs and tolerances, if the kit has all its dtypes."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        [(inputs, outputs)] = case.data_sets
        inputs, outputs = list(map(as_plain, inputs)), list(map(as_plain, outputs))
        values = (*case.model.graph.input, *case.model.graph.output)
        are_tensors = all(each.type.HasField("tensor_type") for each in values)
        if are_tensors and not any(each is None for each in (*inputs, *outputs)):
            yield case.name, case.model, inputs, outputs, {"rtol": case.rtol, "atol": case.atol}


def as_plain(value):
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    is_plain = isinstance(value, np.ndarray | np.generic) and value.dtype.name in DTYPES
    return np.asarray(value) if is_plain else None


def agrees(actual, expected, tolerances):
    def is_close(got, wanted):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return False
        if wanted.dtype.kind != "f":
            return np.array_equal(got, wanted)
        return np.allclose(got, wanted, equal_nan=True, **tolerances)

    return len(actual) == len(expected) and all(map(is_close, actual, expected))


def loaded(test):
    """The model and its inputs. The model keeps its oracles' answer, for `kit.run` to find."""
    name, proto, inputs, _, _ = test
    model = kit.parse(proto.SerializeToString(), f"{name}.onnx")
    given = dict(zip(model.input_types, inputs, strict=True))
    model.expected(model.inputs(given)[0], lambda: None)
    return model, given


def tried(test, model, given, options):
    name, _, _, outputs, tolerances = test
    row = kit.run(model, options.target, given, tvm=options.tvm, timed=False).iloc[0]
    is_right = None if row.outputs is None else bool(agrees(row.outputs, outputs, tolerances))
    usual = tolerances | {"atol": max(tolerances["atol"], DEFAULT_ATOL)}
    return {
        "name": name,
        "on": [options.target, options.tvm],
        "verdict": str(row.verdict),
        "judge": row.judge if isinstance(row.judge, str) else None,
        "tvm_is_right": is_right,
        "is_within_default": is_right is not None and bool(agrees(row.outputs, outputs, usual)),
        "message": " ".join(row.message.split())[:300],
    }


def contradicts(record):
    return (record["verdict"], record["tvm_is_right"]) in (("ok", False), ("mismatch", True))


def logged(options):
    """By name, the records of earlier runs on this target and TVM."""
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / LOG).touch()
    lines = (options.out / LOG).read_text(encoding="utf-8").splitlines()
    records = map(json.loads, lines)
    return {x["name"]: x for x in records if x["on"] == [options.target, options.tvm]}


def summarise(records):
    print(f"{len(records)} node tests with plain tensors")
    print(f"{'verdict':14}{'tests':>6}{'TVM right':>11}{'TVM wrong':>11}")
    for verdict, count in Counter(each["verdict"] for each in records).most_common():
        truths = Counter(each["tvm_is_right"] for each in records if each["verdict"] == verdict)
        print(f"{verdict:14}{count:6}{truths[True]:11}{truths[False]:11}")
    for record in filter(contradicts, records):
        print(f"Contradiction: {record['name']} is {record['verdict']} {record['message']}")
    print(f"{sum(map(contradicts, records))} contradictions")
    slight = sum(
        x["verdict"] == "ok" and x["is_within_default"] for x in filter(contradicts, records)
    )
    print(f"{slight} of them are an ok within the absolute tolerance that ONNX's other tests have")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--match", default="", help="run only the tests with this in their names")
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--tvm", help="the kit's own by default")
    parser.add_argument("--out", type=Path, help="a folder for the log")
    options = parser.parse_args()
    done = logged(options) if options.out else {}
    tests = [test for test in plain_tests() if options.match in test[0]]
    start = time.perf_counter()
    pending = [test for test in tests if test[0] not in done]
    for at in range(0, len(pending), BATCH):
        batch = pending[at : at + BATCH]
        for test, (model, given) in zip(batch, list(map(loaded, batch)), strict=True):
            done[test[0]] = record = tried(test, model, given, options)
            if options.out:
                with (options.out / LOG).open("a", encoding="utf-8") as log:
                    log.write(json.dumps(record) + "\n")
    records = [done[name] for name, *_ in tests]
    summarise(records)
    print(f"{time.perf_counter() - start:.0f} s")
    sys.exit(any(map(contradicts, records)))


if __name__ == "__main__":
    main()
