"""Running programs on targets, as a stream of rows."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from kit.formats.subject import Subject
from kit.generator.settings import whole_number
from kit.runner.bench import Bench
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.targets import TargetChoice, find_targets
from kit.runner.validation import checked_pairs
from kit.semantics.expected import GivenOutputs
from kit.semantics.inputs import GivenInputs
from kit.workers.pool import shared_pool
from kit.workers.supervisor import Stopped
from kit.workers.tvms import default_environment

_REPEATS = range(3, 100_001)


def warm_up() -> None:
    """Start the workers, and return without waiting for them."""
    shared_pool().warm_up(default_environment())


def stream(
    programs: Iterable[Subject],
    targets: TargetChoice,
    *,
    inputs: GivenInputs | None = None,
    expected: GivenOutputs | None = None,
    stop: threading.Event | None = None,
    timed: bool = True,
    repeats: int | None = None,
    on_verdict: Callable[[Row], object] = lambda row: None,
    **options: Any,
) -> Generator[Row, None, None]:
    """Yield the rows as they finish, ordered by program and then by target.

    A program's builds are timed in turns, so its rows come together. Before that, `on_verdict` is
    given each row as soon as it has a verdict. Each such row is yielded later, in the same order,
    even if its timing is cut short.

    Programs are taken only as workers become free. Setting `stop`, closing the stream or an
    interrupt ends the running jobs. `options` are those of `Runner.taking` and `find_targets`.
    """
    runner = Runner.taking(options)
    chosen = find_targets(targets, **options)
    if repeats is not None:
        repeats = whole_number("repeats", repeats, _REPEATS)
    chosen = checked_pairs(chosen)
    closed = threading.Event()

    def check_cancel() -> None:
        if closed.is_set() or (stop and stop.is_set()):
            raise Stopped

    runner = replace(runner, check_cancel=check_cancel, timed=timed)
    bench = Bench(runner, repeats)

    def numbered_rows(case: Case, position: int, target_position: int) -> list[Row]:
        rows = bench.checked(case, chosen[target_position])
        return [replace(row, position=position, target_position=target_position) for row in rows]

    def submitted(threads: ThreadPoolExecutor) -> Iterator[Future[list[Row]]]:
        cases = (Case.of(program, inputs, check_cancel, expected) for program in programs)
        for position in itertools.count():
            with runner.pool.busy(check_cancel):
                case = next(cases, None)
            if case is None:
                return
            for target_position in range(len(chosen)):
                check_cancel()
                yield threads.submit(numbered_rows, case, position, target_position)

    def rows() -> Generator[Row, None, None]:
        with closing(bench), ThreadPoolExecutor(runner.pool.size) as threads:
            unfinished: list[Row] = []
            try:
                for future in _reading_ahead(submitted(threads), 2 * (runner.pool.size - 1)):
                    for row in future.result():
                        unfinished.append(row)
                        on_verdict(row)
                    if row.target_position == len(chosen) - 1:
                        bench.time(unfinished)
                    while unfinished and not unfinished[0].awaits_timing:
                        yield unfinished.pop(0)
            except (Exception, KeyboardInterrupt) as error:
                closed.set()
                yield from (replace(row, to_time=None) for row in unfinished)
                if not isinstance(error, Stopped):
                    raise
            finally:
                closed.set()

    return rows()


def _reading_ahead(futures: Iterator[Future[list[Row]]], count: int) -> Iterator[Future[list[Row]]]:
    """Keep `count` futures in flight. If a later program is bad, yield the earlier ones first."""
    ahead: deque[Future[list[Row]]] = deque()
    try:
        for future in futures:
            ahead.append(future)
            if len(ahead) > count:
                yield ahead.popleft()
    except Exception:
        yield from ahead
        raise
    yield from ahead
