"""What the targets say on a machine that lacks something."""

import pytest

from kit.errors import InputError
from kit.runner.targets import target
from kit.workers.tvms import add_environment


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """Return the only folder on PATH. It is empty, and so is the cache."""
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def test_aarch64_names_what_is_missing(bare_machine):
    arm = target("aarch64")
    assert "apt install qemu-user g++-aarch64-linux-gnu`" in arm.unavailable
    assert "relay-lab tvm add aarch64" in arm.unavailable
    assert arm.install is None
    (bare_machine / "aarch64-linux-gnu-g++").touch(0o755)
    assert "apt install qemu-user`" in arm.unavailable
    with pytest.raises(InputError, match="apt install qemu-user`"):
        add_environment("aarch64")
    (bare_machine / "qemu-aarch64").touch(0o755)
    assert "apt" not in arm.unavailable
    assert arm.install == "aarch64"


def test_arm_json_is_only_compiled_without_the_emulator(bare_machine):
    given = target({"kind": "llvm", "mtriple": "aarch64-linux-gnu"})
    assert (given.unavailable, given.build.arm_runtime) == (None, None)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("aarch64", {"tvm": "0.26"}, "works only with TVM"),
        ("aarch64", {"cpu": "native"}, "cannot be 'native'"),
        ("cuda", {"tvm": "0.19"}, "no GPU pipeline"),
    ],
)
def test_impossible_variants_are_refused(name, options, reason):
    variant = target(name, **options)
    assert reason in variant.unavailable
    assert variant.install is None
