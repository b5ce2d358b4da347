import pytest

from kit.workers.host import usable_cores


@pytest.mark.parametrize("limit", ["0.5", "1", "1.0"])
def test_jupyterhubs_limit_counts_as_fewer_cores(monkeypatch, limit):
    monkeypatch.setenv("CPU_LIMIT", limit)
    assert usable_cores() == 1


@pytest.mark.parametrize("limit", ["", "0", "500m", "4096"])
def test_any_other_limit_changes_nothing(monkeypatch, limit):
    monkeypatch.delenv("CPU_LIMIT", raising=False)
    cores = usable_cores()
    monkeypatch.setenv("CPU_LIMIT", limit)
    assert usable_cores() == cores
