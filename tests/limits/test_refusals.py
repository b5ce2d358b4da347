import json
import os
import re
import subprocess
import sys

import pytest

from tests.limits import oversized


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    # Each thread's stack and heap would count against the cap on address space.
    one_thread = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    done = subprocess.run(
        [sys.executable, oversized.__file__],
        cwd=tmp_path_factory.mktemp("oversized"),
        env=os.environ | one_thread,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("name", oversized.REFUSED | oversized.GIVEN_UP)
def test_the_limit_is_named_before_memory_runs_out(outcomes, name):
    _, pattern = (oversized.REFUSED | oversized.GIVEN_UP)[name]
    status, said = outcomes[name]
    assert re.search(pattern, said), said
    assert status == (2 if name in oversized.REFUSED else 0 if "unsupported" in pattern else 4)
