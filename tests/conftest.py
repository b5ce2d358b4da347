from pathlib import Path

import pytest

from kit.runner.session import stream
from kit.semantics.typed import TypedProgram

SAMPLES = sorted((Path(__file__).parent / "programs").iterdir())


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request):
    """Each folder of tests/programs, with `program.relay`, `inputs.json` and `expected.json`."""
    return request.param


@pytest.fixture
def run_text():
    """Runs Relay text on one target of the real TVM, untimed, and gives its rows."""

    def run(text, target="llvm-quick", **options):
        program = TypedProgram.from_text(text)
        return list(stream([program], [target], **{"timed": False} | options))

    return run
