"""Lowered programs on the older TVMs."""

import json

import numpy as np
import pytest

import kit
from kit.runner.rows import variant_labels
from kit.runner.targets import described_targets
from kit.semantics.arrays import array_from_json
from kit.workers.environment import Environment
from kit.workers.pool import Pool
from tests.marks import releases


def test_each_target_goes_on_the_versions_that_suit_it():
    def plan(*tvm):
        chosen = described_targets(["reference", "llvm", "relay-vm"], tvm=tvm)
        return [(variant.name, variant.environment.name) for variant in chosen[1:]]

    assert plan("0.25", "0.19") == [("llvm", "0.25"), ("llvm", "0.19"), ("relay-vm", "0.19")]
    assert plan("0.26", 0.26) == [("llvm", "0.26"), ("relay-vm", "0.19")]
    with pytest.raises(kit.InputError, match="needs Relay"):
        kit.target("relay-vm", tvm="0.25")


def test_generator_keeps_to_what_a_version_has():
    old = kit.target("llvm", tvm="0.19")
    assert "ref(" in kit.generate(0, refs=1).astext()
    assert "ref(" not in kit.generate(0, refs=1, for_targets=old).astext()


@pytest.mark.parametrize("vm_mode", ["bytecode", "compiled"])
@pytest.mark.parametrize("release", releases("0.25", "0.26", "0.27", slow=True))
def test_samples(need_tvm, run_text, sample, release, vm_mode):
    environment = need_tvm(release)
    text, inputs = (sample / "program.relay").read_text(), sample / "inputs.json"
    row = run_text(text, "llvm", inputs=inputs, tvm=release, vm_mode=vm_mode)[-1]
    assert (row.verdict, row.tvm) == ("ok", environment.version), row
    expected = map(array_from_json, json.loads((sample / "expected.json").read_text()))
    for actual, wanted in zip(row.outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.other_tvm
@pytest.mark.parametrize(
    ("body", "verdict", "message"),
    [
        (
            "let %f = fn () { (%x, ()) }; match (Some(%f)) { Some(%g) => %g().0, None => %x }",
            "ok",
            "",
        ),
        ("let %r = ref(%x); ref_read(%r)", "unsupported", "refs"),
        ("(trunc(%x), take(%x, 7), take(%x, -1))", "ok", ""),
        ("trunc_divide(%x, -0.375f)", "ok", ""),
        ('take(zeros(shape=[0, 2], dtype="float32"), 7, axis=1)', "ok", ""),
        ("stack((%x, %x), axis=0)", "unsupported", "R.stack"),
        ('take(%x, cast(1, dtype="uint64"))', "unsupported", "'mode'"),
        ("isnan(%x)", "unsupported", "isnan"),
    ],
)
def test_relax_of_0_19_goes_as_far_as_it_can(need_tvm, run_text, body, verdict, message):
    text = f"def @main(%x: Tensor[(2), float32]) {{ {body} }}"
    (row,) = run_text(text, tvm=need_tvm("0.19"))
    assert (row.verdict, row.tvm) == (verdict, "0.19.0")
    assert message in row.message


@pytest.mark.other_tvm
def test_versions_side_by_side(need_tvm):
    program = kit.parse("def @main(%x: Tensor[(2), float32]) { exp(%x) }")
    table = kit.run(program, ["reference", "llvm"], tvm=[need_tvm("0.25"), "0.27"])
    assert list(variant_labels(table)) == ["reference", "llvm @0.25", "llvm @0.27"]
    assert kit.compare(table, "llvm@0.27").speedup[2] == 1


def test_idle_workers_are_bounded():
    pool, workers = Pool(1), []
    for number in range(8):
        with pool.borrow(Environment(name=str(number)), lambda: None) as worker:
            workers.append(worker)
    assert [worker.alive for worker in workers] == [False] * 3 + [True] * 5
    pool.close()
