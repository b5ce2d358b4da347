import csv
import json

import numpy as np

from kit.runner.rows import Row, to_csv, to_frame
from kit.semantics.verdict import Verdict


def test_json_is_strict():
    outputs = (np.float32([np.nan, 1]),)
    row = Row("p", "llvm", "0.27", Verdict.MISMATCH, max_error=np.inf, outputs=outputs)
    record = json.loads(json.dumps(row.as_json(), allow_nan=False))
    assert (record["verdict"], record["max_error"]) == ("mismatch", None)
    assert record["outputs"][0]["shape"] == [2]


def test_frame_has_the_same_columns_with_and_without_rows():
    frame = to_frame([Row("p", "llvm", None, Verdict.OK, run_ms=0.5, outputs=(np.ones(2),))])
    assert list(frame.columns) == list(to_frame([]).columns)
    assert frame["compile_ms"].dtype == "float64"
    assert frame.loc[0, "outputs"][0].tolist() == [1, 1]


def test_text_stays_text_in_a_spreadsheet():
    frame = to_frame([Row("=1+1", "llvm", None, Verdict.ERROR, remarks=('@main, "x"\ny',))])
    (record,) = csv.DictReader(to_csv(frame.assign(seed=-3)).splitlines(keepends=True))
    assert (record["program"], record["message"]) == ("'=1+1", '\'@main, "x"\ny')
    assert (record["seed"], record["run_ms"]) == ("-3", "")
