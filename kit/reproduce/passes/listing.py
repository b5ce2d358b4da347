"""Tables of the values that `passes` and `pipeline` accept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from kit.reproduce.passes.tracing import one_target
from kit.runner.discovery import passes_of, pipelines_of
from kit.runner.targets import TargetLike
from kit.workers.tvms import TvmName

if TYPE_CHECKING:
    import pandas as pd


def list_passes(target: TargetLike = "llvm", tvm: TvmName | None = None) -> pd.DataFrame:
    """Return the `name` and `summary` of each pass of the target's TVM that needs no arguments."""
    return _table(passes_of(one_target(target, tvm=tvm)))


def list_pipelines(target: TargetLike = "llvm", tvm: TvmName | None = None) -> pd.DataFrame:
    """Return the `name` and `summary` of each named pipeline of the target's TVM."""
    return _table(pipelines_of(one_target(target, tvm=tvm)))


def _table(summaries: Mapping[str, str]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(summaries.items(), columns=["name", "summary"])
