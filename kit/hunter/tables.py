"""A store's rows as DataFrames, and as files. The results may be too many to hold at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from kit.hunter.store import Store
from kit.runner.rows import to_csv

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_A_TIME = 10_000
_RESULT_DTYPES = {"stepped_around": "bool", "compile_ms": "float64", "max_error": "float64"}


def table_in(store: Store, query: str) -> pd.DataFrame:
    import pandas as pd

    with store.connected() as db:
        cursor = db.execute(query)
        columns = [column[0] for column in cursor.description]
        return pd.DataFrame(map(tuple, cursor.fetchall()), columns=columns)


def results_in(store: Store, condition: str = "1") -> pd.DataFrame:
    query = f"SELECT * FROM results WHERE {condition} ORDER BY rowid"
    return table_in(store, query).astype(_RESULT_DTYPES)


def results_in_parts(store: Store) -> Iterator[pd.DataFrame]:
    """Yield the results that are recorded by now, in at least one part."""
    with store.connected() as db:
        (last,) = db.execute("SELECT coalesce(max(rowid), 0) FROM results").fetchone()
    for start in range(0, max(last, 1), _ROWS_AT_A_TIME):
        yield results_in(
            store, f"rowid > {start} AND rowid <= {min(start + _ROWS_AT_A_TIME, last)}"
        )


def write_table(parts: Iterable[pd.DataFrame], stem: Path) -> list[Path]:
    """Write the parts as one CSV file and one Parquet file."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    csv, parquet = stem.with_suffix(".csv"), stem.with_suffix(".parquet")
    with ExitStack() as closing:
        # With a byte-order mark, Excel reads it as UTF-8.
        text = closing.enter_context(csv.open("w", encoding="utf-8-sig", newline=""))
        writer = None
        for part in parts:
            text.write(to_csv(part, header=writer is None))
            if writer is None:
                # A column of text has no type in a part where it is always null.
                fields = pa.Schema.from_pandas(part, preserve_index=False)
                typed = (
                    one.with_type(pa.string()) if one.type == "null" else one for one in fields
                )
                writer = closing.enter_context(ParquetWriter(parquet, pa.schema(typed)))
            writer.write_table(pa.Table.from_pandas(part, writer.schema, preserve_index=False))
    return [csv, parquet]
