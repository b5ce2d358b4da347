import pytest


@pytest.fixture(scope="session")
def real_relay(need_tvm):
    return need_tvm("0.19")
