"""Hunts on the test cases of ONNX and PyTorch."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import kit
from kit.hunter.sources import Sources
from tests.hunter.hunts import SMALL, contents, run_command


def seed_of(source, operator):
    return Sources.of(source).operators[source].index(operator)


@pytest.fixture(scope="module")
def around_is_inf(tmp_path_factory):
    """Without the catalogue, so that the faults are new."""
    path = tmp_path_factory.mktemp("sources") / "onnx.db"
    plan = {"source": "onnx", "seed": seed_of("onnx", "IsInf") - 3, "catalogue": False}
    return kit.hunt(12, path, workers=1, examine=False, **plan)


def test_every_operator_has_a_turn_before_any_has_a_second():
    sources = Sources.of(["onnx", "generated"])
    operators = sources.operators["onnx"]
    seeds = [seed for seed in range(7, 7 + sources.first_round) if sources.name_at(seed) == "onnx"]
    assert sorted(map(sources.operator_at, seeds)) == sorted(operators)
    assert {"Add", "Conv", "SequenceInsert", "StringSplit"} <= set(operators)


def test_only_later_turns_are_varied_and_a_seed_always_gives_the_same_model():
    sources, first = Sources.of("onnx"), seed_of("onnx", "Add")
    seeds = [first + turn * sources.first_round for turn in range(6)]
    drawn = list(map(sources.model_at, seeds))
    assert not drawn[0].variations
    assert any(one.variations for one in drawn)
    assert sources.model_at(seeds[-1]).model.stored_text() == drawn[-1].model.stored_text()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"source": "keras"}, "among generated, onnx, torch"),
        ({"source": []}, "among generated"),
        ({"source": "onnx", "depth": 3}, "depth applies only"),
        ({"source": "onnx", "random_passes": 1}, "random_passes applies only"),
    ],
)
def test_a_wrong_source_is_refused_before_a_store_is_made(tmp_path, keywords, message):
    with pytest.raises(kit.InputError, match=message):
        kit.hunt(1, tmp_path / "hunt.db", **keywords)
    assert not list(tmp_path.iterdir())


def test_a_source_whose_framework_is_missing_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "expecttest", None)
    with pytest.raises(kit.InputError, match=r"pip install 'relay-lab\[torch\]'"):
        Sources.of("torch")


def test_a_finding_names_its_converter_and_runs_again(around_is_inf):
    [finding] = (found for found in around_is_inf.findings() if found.operators == ("IsInf",))
    assert finding.cause == "ONNX: mismatch in run: a wrong value, from IsInf"
    assert "= IsInf <" in finding.as_json()["program"]
    assert kit.run(finding.program, [finding.target]).verdict[0] == "mismatch"


def test_what_the_importer_lacks_goes_into_the_table_of_support(around_is_inf, tmp_path):
    table = around_is_inf.support().set_index("operator")
    assert (table.support["LSTM"], table.support["IsNaN"]) == ("unsupported", "supported")
    assert "not supported for frontend ONNX: LSTM" in table.reason["LSTM"]
    assert not any("LSTM" in found.operators for found in around_is_inf.findings())
    assert tmp_path / "support.csv" in around_is_inf.export(tmp_path)
    listed = json.loads(run_command("findings", "--store", around_is_inf.path, "--json").stdout)
    assert [row["operator"] for row in listed["support"]] == list(table.index)


def test_a_store_resumes_only_with_its_own_source(around_is_inf):
    with pytest.raises(kit.InputError, match=r'source changed from \["onnx"\]'):
        kit.hunt(13, around_is_inf.path, seed=around_is_inf.plan["seed"])


@pytest.mark.slow
def test_sources_take_turns_and_resume(tmp_path):
    plan = {"source": ["generated", "onnx"], "workers": 1, "examine": False, **SMALL}
    whole = kit.hunt(6, tmp_path / "whole.db", **plan)
    part = kit.hunt(3, tmp_path / "parts.db", **plan)
    resumed = kit.hunt(6, part.path, workers=1, examine=False, **part.keywords())
    assert list(whole.programs().source) == ["generated", "onnx"] * 3
    assert contents(resumed) == contents(whole)


@pytest.mark.other_tvm
def test_a_gate_keeps_what_only_one_importer_gets_wrong(tmp_path, need_tvm):
    plan = {"source": "onnx", "seed": seed_of("onnx", "IsInf"), "against": need_tvm("0.26")}
    hunt = kit.hunt(1, tmp_path / "gate.db", workers=1, **plan)
    report = hunt.comparison()
    assert (hunt.findings(), hunt.tally().kit_bugs) == ([], 0)
    assert [group.cause for group in report.shared] == ["known fault onnx-inf-signs-ignored"]


@pytest.mark.slow
def test_a_pytorch_finding_is_confirmed_and_its_store_runs_no_code_unasked(torch, tmp_path):
    plan = {"source": "torch", "seed": seed_of("torch", "nn.functional.selu"), "catalogue": False}
    [waiting] = kit.hunt(1, path := tmp_path / "torch.db", examine=False, **plan).findings()
    assert waiting.cause == "PyTorch: mismatch in run: a wrong value, from _elu"

    forged, mark = tmp_path / "forged.db", tmp_path / "mark"
    forged.write_bytes(path.read_bytes())
    with closing(sqlite3.connect(forged)) as db, db:
        db.execute("UPDATE programs SET text = ?", [f"open({str(mark)!r}, 'w')\n{waiting.text}"])
    with pytest.raises(kit.InputError, match="trust=True"):
        kit.Hunt(forged).program(waiting.seed)
    resumed = kit.hunt(1, forged, workers=1, **plan)
    assert resumed.findings()[0].status == "not reproduced"
    with pytest.raises(kit.InputError, match="trust=True"):
        resumed.program(waiting.seed)
    assert not mark.exists()

    hunt = kit.Hunt(kit.hunt(1, path, workers=1, **plan).path, trust=True)
    [finding] = hunt.findings()
    assert (finding.status, finding.operators) == ("confirmed", ("nn.functional.selu",))
    assert kit.run(finding.program, [finding.target]).verdict[0] == "mismatch"
    [script] = (file for file in hunt.export(tmp_path / "out") if file.name == "repro.py")
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1
    assert "aten.selu" in script.with_name("program.py").read_text()
