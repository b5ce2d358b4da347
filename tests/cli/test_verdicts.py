"""Small reports that are easy to misjudge. Each `case.json` has the verdicts that are right."""

import importlib.util
import json
import os

import pytest
from typer.testing import CliRunner

from kit.cli import app
from tests.marks import marks_for
from tests.paths import REPORTS

FOLDERS = sorted((REPORTS / "verdicts").iterdir())
STATUSES = {"ok": 0, "mismatch": 1, "error": 1, "inconclusive": 4}
QUICK = {"masked-softmax", "second-call-fails", "simplifier-distributes-overflow"}


def runs():
    for folder in FOLDERS:
        case = json.loads((folder / "case.json").read_text())
        for run in case["runs"]:
            name = " ".join([folder.name, run["tvm"], *run["options"]])
            yield pytest.param(
                folder, case, run, id=name, marks=marks_for(run["tvm"], folder.name not in QUICK)
            )


@pytest.mark.parametrize(("folder", "case", "run"), list(runs()))
def test_verdict(folder, case, run, need_tvm):
    if "torch" in folder.name and not importlib.util.find_spec("torch"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PyTorch is not installed")
    tvm = [] if run["tvm"] == "0.27" else ["--tvm", need_tvm(run["tvm"]).name]
    arguments = ["run", str(next(folder.glob("program.*"))), "--json", *tvm, *run["options"]]
    result = CliRunner().invoke(app, [*arguments, "--repeats", "3"], catch_exceptions=False)
    row = json.loads(result.stdout.splitlines()[0])
    assert row["verdict"] in run["right"], row["message"]
    assert result.exit_code == STATUSES[row["verdict"]]
    assert case.get("not_known_as") not in (row["known"] or "").split(", ")
