"""What a hunt had found and reached at each moment when it recorded programs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kit.hunter.store import Store

if TYPE_CHECKING:
    import pandas as pd

# Programs that were recorded together have the same time.
_RECORDS = """
    SELECT max(seed), programs.seconds, max(cpu_times.seconds)
    FROM programs LEFT JOIN cpu_times USING (seed) GROUP BY programs.seconds ORDER BY 1
"""
#: Each query gives the seed at which each thing was first reached.
_REACH = {
    "operator_dtypes": "SELECT first_seed FROM coverage WHERE kind = 'operators'",
    "construct_contexts": "SELECT first_seed FROM coverage WHERE kind = 'nestings'",
    "passes": "SELECT first_seed FROM passes WHERE changed",
    "framework_operators": (
        "SELECT min(seed) FROM samples WHERE operator IS NOT NULL GROUP BY source, operator"
    ),
}


def progress_in(store: Store, faults: Sequence[int], new_faults: Sequence[int]) -> pd.DataFrame:
    """Return a row for each record. The faults are given by the seeds that first showed them."""
    import pandas as pd

    first_seeds = {"faults": faults, "new_faults": new_faults}
    with store.connected() as db:
        records = list(map(tuple, db.execute(_RECORDS)))
        first_seeds |= {name: [row[0] for row in db.execute(sql)] for name, sql in _REACH.items()}
    table = pd.DataFrame(records, columns=["seed", "seconds", "cpu_seconds"], dtype="float64")
    last_seeds = table.pop("seed").astype("int64")
    table.insert(0, "programs", last_seeds + 1 - store.plan["seed"])
    for name, seeds in first_seeds.items():
        table[name] = np.searchsorted(sorted(seeds), last_seeds, side="right")
    return table
