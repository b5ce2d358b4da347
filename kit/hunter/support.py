"""Which of a framework's operators each TVM can import, as far as a hunt has seen."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from kit.hunter.store import Store
from kit.semantics.verdict import Verdict

#: Relay has an importer of its own, and a gap outside the stage `parse` is the target's.
_OUTCOMES = """
    SELECT source, operator, tvm || CASE WHEN target LIKE 'relay-%' THEN ' (Relay)' ELSE '' END,
        verdict, coalesce(message, skipped)
    FROM samples JOIN programs USING (seed) LEFT JOIN results USING (seed)
    WHERE operator IS NOT NULL AND kit_bug IS NULL AND NOT coalesce(stepped_around, 0)
        AND (verdict IS NOT 'unsupported' OR stage = 'parse')
"""
#: A source, an operator and a TVM.
_Key = tuple[str, str, str | None]
_OWN_WORDS = re.compile(r".*? On TVM: (?:\w+: )?")


class OperatorSupport(NamedTuple):
    source: str
    operator: str
    #: None if the framework accepted none of the operator's samples, so that no TVM saw one.
    tvm: str | None
    #: "supported", "partly", "unsupported" or "not tried". A supported operator may have faults.
    support: str
    #: How many builds were made, and how many had each kind of verdict.
    builds: int
    ok: int
    faults: int
    unsupported: int
    #: The importer's most frequent refusal, or why the operator was not tried.
    reason: str


def support_in(store: Store) -> list[OperatorSupport]:
    verdicts: dict[_Key, Counter[Verdict]] = defaultdict(Counter)
    reasons: dict[_Key, Counter[str]] = defaultdict(Counter)
    with store.connected() as db:
        for source, operator, tvm, verdict, message in db.execute(_OUTCOMES):
            key = source, operator, tvm
            verdicts[key].update([Verdict(verdict)] if verdict else [])
            if verdict in (None, Verdict.UNSUPPORTED):
                reasons[key][_OWN_WORDS.sub("", message.partition("\n")[0], count=1)] += 1
    tried = {key[:2] for key, seen in verdicts.items() if seen}
    keys = (key for key, seen in verdicts.items() if seen or key[:2] not in tried)
    ordered = sorted(keys, key=lambda key: (key[0], key[1].casefold(), key[2] or ""))
    return [_row(key, verdicts[key], reasons[key]) for key in ordered]


def support_lines(rows: list[OperatorSupport]) -> list[str]:
    """Return a line of totals for each source and TVM."""
    counts: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
    for row in rows:
        counts[row.source, row.tvm][row.support] += 1
    return [
        f"Operators of {source} on TVM {tvm}: {seen['supported']} supported,"
        f" {seen['partly']} partly, {seen['unsupported']} unsupported"
        if tvm
        else f"Operators of {source} with no sample that could be tried: {seen.total()}"
        for (source, tvm), seen in sorted(counts.items(), key=lambda item: not item[0][1])
    ]


def _row(key: _Key, seen: Counter[Verdict], reasons: Counter[str]) -> OperatorSupport:
    builds, refused = seen.total(), seen[Verdict.UNSUPPORTED]
    support = "unsupported" if refused == builds else "partly" if refused else "supported"
    faults = sum(count for verdict, count in seen.items() if verdict.is_fault)
    counts = builds, seen[Verdict.OK], faults, refused
    reason = max(reasons, key=reasons.__getitem__, default="")
    return OperatorSupport(*key, support if builds else "not tried", *counts, reason)
