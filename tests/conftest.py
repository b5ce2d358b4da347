import itertools
import os
import signal
from collections import defaultdict
from importlib.util import find_spec

import platformdirs
import pytest

from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.runner.session import stream
from kit.workers.tvms import add_environment
from tests.paths import PROGRAMS

SAMPLES = sorted(PROGRAMS.iterdir())

# Kept between runs, and apart from the TVMs that the user has added.
os.environ.setdefault("RELAY_LAB_CACHE", str(platformdirs.user_cache_path("relay-lab-tests")))
# The tests start Python hundreds of times, and without bytecode each would compile the kit again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell starts background jobs deaf to Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run every case of each sweep")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark the browser tests, and keep only a sample of each sweep's longer cases."""
    counters, left_out = defaultdict(itertools.count), set()
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker("browser")
        sweep = None if config.option.exhaustive else item.get_closest_marker("sweep")
        is_long = any(map(item.get_closest_marker, ("slow", "other_tvm", "qemu")))
        if sweep and is_long and next(counters[item.function]) % sweep.kwargs["every"]:
            left_out.add(item)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def need_tvm():
    """`need_tvm("0.19")` installs that, once, and gives its environment. Mark `other_tvm`."""

    def need(name):
        try:
            return add_environment(name)
        except InputError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name}: {error}")

    return need


@pytest.fixture(scope="session")
def gpu():
    """Skips the test unless `cuda` runs programs on this machine."""
    program = Program.from_text("def @main(%x: float32) { abs(%x) }")
    (row,) = stream([program], ["cuda"], timed=False)
    if row.verdict == "compiled":
        pytest.skip(row.message)


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request):
    """Each sample's folder, with `program.relay`, `inputs.json` and `expected.json`."""
    return request.param


@pytest.fixture
def run_text():
    """Runs Relay text on one target of the real TVM, untimed, and gives its rows."""

    def run(text, target="llvm-quick", **options):
        program = Program.from_text(text)
        return list(stream([program], [target], **{"timed": False} | options))

    return run


@pytest.fixture
def rows_of():
    def run(module, target="llvm-quick", **options):
        return list(stream([module], [target], **{"timed": False} | options))

    return run


@pytest.fixture
def torch():
    if not find_spec("torch"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PyTorch is not installed")
    import torch

    torch.manual_seed(0)
    return torch
