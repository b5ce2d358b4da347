import pytest

import kit
from tests.paths import REPORTS

PUBLIC = REPORTS / "public"


def surveyed(name, **options):
    [file] = (PUBLIC / name).glob("program.*")
    return kit.survey(kit.load(file), inputs=PUBLIC / name / "inputs.json", **options)


def test_a_pass_that_no_version_has_is_the_users_mistake():
    with pytest.raises(kit.InputError, match="no pass 'FoldConstants'"):
        surveyed("integer-power", passes=["FoldConstants"], tvm="0.27")


@pytest.mark.other_tvm
def test_the_guilty_pass_of_tvms_own_pipeline_gets_a_control_on_every_version(need_tvm):
    found = surveyed("match-cast-storage-reuse", tvm=["0.27", need_tvm("0.26")])
    assert found.summary == "Reproduces on 0.26, but not on 0.27."
    assert found.table().to_dict("index") == {
        "as reported": {"0.27": "ok", "0.26": "mismatch"},
        "control: no StaticPlanBlockMemory": {"0.27": "ok", "0.26": "ok"},
        "llvm-fused": {"0.27": "ok", "0.26": "ok"},
        "llvm-quick": {"0.27": "ok", "0.26": "mismatch"},
    }
    assert found.to_frame().guilty_pass.dropna().tolist() == ["StaticPlanBlockMemory"]


@pytest.mark.other_tvm
def test_relay_gets_its_other_executors_and_a_control_at_the_usual_opt_level(need_tvm):
    found = surveyed(
        "relay-vm-opt-level-zero", target="relay-vm", opt_level=0, tvm=need_tvm("0.19")
    )
    verdicts = found.table()["0.19"]
    assert verdicts.pop("as reported").startswith("error in ManifestAlloc")
    others = ["control: usual opt level", "relay-interpreter", "relay-graph", "llvm"]
    assert verdicts.to_dict() == dict.fromkeys(others, "ok")
