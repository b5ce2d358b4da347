import pytest

import kit
from tests.marks import releases
from tests.paths import PROGRAMS


@pytest.fixture(scope="session")
def convnet():
    return kit.load(PROGRAMS / "small-convnet/program.relay")


@pytest.fixture(scope="session")
def small():
    return kit.parse(
        "def @main(%x: Tensor[(4), float32]) { add(exp(%x), multiply(2f, 3f)) }", "<small>"
    )


@pytest.fixture(scope="session")
def fused(small):
    return kit.trace(small, "llvm-fused")


@pytest.fixture(params=releases(None, "0.19", "0.25", "0.26"))
def tvm(request, need_tvm):
    """Each known release, as the `tvm` option takes it."""
    return request.param and need_tvm(request.param).name
