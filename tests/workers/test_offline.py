"""No run opens a network connection, as strace sees it in every process that the kit starts."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.paths import PROGRAMS

pytestmark = pytest.mark.slow

# Relay looks for tuning logs when it compiles a convolution.
CONVNET = PROGRAMS / "small-convnet" / "program.relay"


@pytest.fixture
def internet_calls(tmp_path):
    """Return a Python's system calls that name IPv4 or IPv6. Each connect is refused."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("strace is not installed")

    def observe(*arguments):
        log = tmp_path / "calls"
        strace = ["strace", "-f", "--seccomp-bpf", "-o", log, "-e", "trace=%network"]
        refuse = ["-e", "inject=connect:error=ENETUNREACH"]
        # Use a home with no tuning logs, and without the user's own TOPHUB_LOCATION.
        variables = os.environ | {"HOME": str(tmp_path)}
        variables.pop("TOPHUB_LOCATION", None)
        command = [*strace, *refuse, sys.executable, *arguments]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return [line for line in log.read_text().splitlines() if "AF_INET" in line]

    return observe


def test_the_observer_sees_a_job_connect(internet_calls):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        script = f"import socket\ndef dial(): socket.socket().connect_ex({address})"
        imports = "from kit.workers.pool import Environment, call_script"
        calls = internet_calls("-c", f"{imports}; call_script(Environment(), {script!r}, 'dial')")
    assert any(f"htons({address[1]})" in line for line in calls)


@pytest.mark.parametrize(
    ("release", "targets"),
    [
        ("0.27", ["llvm", "llvm-fused", "c"]),
        pytest.param("0.25", ["llvm"], marks=pytest.mark.other_tvm),
        pytest.param(
            "0.19",
            ["llvm", "relay-interpreter", "relay-vm", "relay-graph", "relay-aot"],
            marks=pytest.mark.other_tvm,
        ),
    ],
)
def test_runs_stay_off_the_network(need_tvm, internet_calls, release, targets):
    need_tvm(release)
    options = [f"--tvm={release}", *(f"--target={name}" for name in targets)]
    assert internet_calls("-m", "kit.cli", "run", CONVNET, *options) == []
