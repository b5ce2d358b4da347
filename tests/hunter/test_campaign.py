"""Whole hunts, in processes of their own."""

import json
import os
import random
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import distributed
import psutil
import pytest

import kit
from kit.errors import NeedsTrust
from tests.hunter.hunts import (
    SMALL,
    SMALL_OPTIONS,
    command,
    contents,
    recorded,
    run_command,
    wait_until,
)
from tests.hunter.own_passes import write_passes

pytestmark = pytest.mark.slow

COUNT = 150


@pytest.fixture(scope="module")
def empty_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def one_tvm(empty_cache, monkeypatch):
    """Hide the other releases, since examining a finding would start them all."""
    monkeypatch.setenv("RELAY_LAB_CACHE", empty_cache)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, empty_cache):
    store = tmp_path_factory.mktemp("hunt") / "hunt.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELAY_LAB_CACHE", empty_cache)
        hunt = kit.hunt(COUNT, store, workers=2, **SMALL)
    assert hunt.tally().findings
    return contents(hunt)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.usefixtures("one_tvm")
def test_a_hunt_that_is_killed_at_random_moments_loses_and_repeats_nothing(tmp_path, undisturbed):
    dice, store = random.Random(1), tmp_path / "hunt.db"
    arguments = ("hunt", "--count", COUNT, "--store", store, "--workers", 1, *SMALL_OPTIONS)
    kept = []
    for number, ending in enumerate(
        (signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM)
    ):
        hunter = psutil.Popen(command(*arguments), stdout=subprocess.DEVNULL)
        wait_until(store.exists)
        if number:  # The first kill comes just as the store is made.
            wait_until(lambda kept=kept: recorded(store) > len(kept))
            time.sleep(dice.random() * 0.7)
        family = hunter.children(recursive=True)
        hunter.send_signal(ending)
        hunter.wait()
        wait_until(lambda family=family: all(map(has_ended, family)), 60)
        if recorded(store):
            now = kit.Hunt(store).programs()[["seed", "seconds"]].values.tolist()
            assert now[: len(kept)] == kept
            kept = now
    assert 0 < len(kept) < COUNT
    assert run_command(*arguments).returncode == 1
    assert contents(kit.Hunt(store)) == undisturbed
    assert kit.Hunt(store).progress().cpu_seconds.is_monotonic_increasing


@pytest.fixture
def cluster(tmp_path, one_tvm):
    """The address of a scheduler on loopback, its two workers, and the variables for its TLS."""
    key, certificate, file = (tmp_path / name for name in ("key", "certificate", "scheduler"))
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=hunt"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    settings = {"REQUIRE_ENCRYPTION": True, "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": certificate, f"TLS__{role}__KEY": key}
    variables = os.environ | {f"DASK_DISTRIBUTED__COMM__{k}": str(v) for k, v in settings.items()}
    processes = []

    def start(*arguments):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        line = [sys.executable, "-m", "dask", *arguments, *loopback, "--protocol", "tls"]
        with (tmp_path / f"log-{len(processes)}").open("w") as log:
            processes.append(subprocess.Popen(line, env=variables, stderr=log))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        wait_until(lambda: (tmp_path / "log-0").read_text().count("Register worker") == 2)
        yield address, processes[1:], variables
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_though_a_worker_is_killed(tmp_path, undisturbed, cluster):
    (address, workers, variables), store = cluster, tmp_path / "hunt.db"
    line = command("hunt", "--count", COUNT, "--store", store, "--scheduler", address)
    hunter = subprocess.Popen([*line, *SMALL_OPTIONS], env=variables, stdout=subprocess.DEVNULL)
    wait_until(lambda: recorded(store) or hunter.poll() is not None)
    workers[0].kill()
    assert address.startswith("tls://")
    assert 0 < recorded(store) < COUNT
    assert hunter.wait() == 1
    assert contents(kit.Hunt(store)) == undisturbed


def test_a_malformed_address_of_a_scheduler_gives_one_line(tmp_path):
    address = "tcp://127.0.0.1:port"
    done = run_command("hunt", "--count", 1, "--store", tmp_path / "a.db", "--scheduler", address)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, f"cannot join the Dask scheduler {address}" in line) == (2, True)


def test_own_passes_and_a_gate_on_a_cluster_that_cannot_see_the_file(tmp_path, monkeypatch):
    venv.create(other := tmp_path / "other", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": other})
    Path(packages, "kit.pth").write_text(sysconfig.get_path("purelib"))
    plan = SMALL | {"passes": "mine.py:adds", "pattern": "subtract(%a, %b)", "dtypes": ["int32"]}
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        monkeypatch.chdir(write_passes(tmp_path).parent)
        assert not client.submit(os.path.exists, "mine.py").result()
        hunt = kit.hunt(100, "own.db", scheduler=client, max_findings=1, **plan)
        plan["passes"] = "mine.py:negates"
        gate = kit.hunt(1, "gate.db", scheduler=client, against=other / "bin/python", **plan)
    (finding,) = hunt.findings()
    assert (finding.cause, finding.status) == ("the own pass mine.py:adds", "confirmed")
    assert (hunt.comparison().light, hunt.ended_early) == ("red", False)
    assert hunt.tally().programs < 100
    assert (gate.comparison().light, gate.firings()[0].changed) == ("green", 1)
    assert "same files" in gate.warnings()[0]

    Path("mine.py").unlink()
    with pytest.raises(NeedsTrust):
        kit.Hunt("own.db").findings()[0].target  # noqa: B018
    with pytest.raises(NeedsTrust):
        kit.Hunt("own.db").keywords()
    (trusted,) = kit.Hunt("own.db", trust=True).findings()
    assert kit.run(trusted.program, [trusted.target], timed=False).verdict[0] == "mismatch"


def test_a_finding_is_confirmed_reduced_and_exported(tmp_path):
    store, out = tmp_path / "hunt.db", tmp_path / "out"
    plan = SMALL | {"reduce": True, "catalogue": False, "ops": 6, "families": ["math"]}
    (waiting,) = kit.hunt(4, store, workers=1, examine=False, **plan).findings()
    assert (waiting.status, waiting.files) == ("waiting", {})
    kit.hunt(4, store, workers=1, **plan)
    done = run_command("findings", "--store", store, "--json", "--out", out)
    listing = json.loads(done.stdout)
    (finding,) = listing["findings"]
    assert (listing["programs"], finding["known"], finding["status"]) == (4, None, "confirmed")
    assert (finding["target"], finding["shortcut"]) == ("llvm", None)
    assert finding["nodes"] == kit.parse(finding["program"]).summary.nodes <= 3
    assert finding["versions"][finding["tvm"]] == "error"
    (script,) = out.glob("001-*/repro.py")
    alone = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (alone.returncode, "negative value" in alone.stderr) == (1, True)


@pytest.mark.usefixtures("one_tvm")
def test_a_known_fault_is_examined_only_on_request(tmp_path):
    store, plan = tmp_path / "hunt.db", SMALL | {"families": ["math"], "ops": 6, "workers": 1}
    (counted,) = kit.hunt(4, store, **plan).findings()
    assert (counted.known, counted.status, counted.files) == ("unsigned-sign", "known", {})
    assert kit.run(counted.program, [counted.target], timed=False).known[0] == "unsigned-sign"
    (examined,) = kit.hunt(4, store, examine_known=True, **plan).findings()
    assert (examined.status, "repro.py" in examined.files) == ("confirmed", True)


@pytest.mark.other_tvm
def test_a_hunt_on_real_relay_with_random_passes(tmp_path, need_tvm):
    need_tvm("0.19")
    plan = SMALL | {"targets": ["relay-vm"], "random_passes": 1, "dtypes": ["float32"]}
    results = kit.hunt(4, tmp_path / "hunt.db", workers=1, **plan).results()
    asked = results[~results.stepped_around]
    assert asked.options.str.contains("passes=").tolist() == [False, True] * 4
    assert "ok" in set(asked.verdict)
