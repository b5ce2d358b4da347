"""Whole hunts, in processes of their own."""

import json
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import kit
from tests.hunter.hunts import (
    SMALL,
    SMALL_OPTIONS,
    command,
    contents,
    recorded,
    run_command,
    wait_until,
)

pytestmark = pytest.mark.slow

COUNT = 150


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    hunt = kit.hunt(COUNT, tmp_path_factory.mktemp("hunt") / "hunt.db", workers=2, **SMALL)
    assert hunt.tally().findings
    return contents(hunt)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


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


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path, undisturbed):
    import distributed

    store = tmp_path / "hunt.db"
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard": False}
    ) as cluster:
        address = cluster.scheduler_address
        line = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        line += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
        line += ["--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path]
        workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2)
            with ThreadPoolExecutor(1) as thread:
                hunting = thread.submit(kit.hunt, COUNT, store, scheduler=address, **SMALL)
                wait_until(lambda: recorded(store) > 10 or hunting.done())
                workers[0].kill()
                assert recorded(store) < COUNT
                assert contents(hunting.result()) == undisturbed
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_finding_is_confirmed_reduced_and_exported(tmp_path):
    store, out = tmp_path / "hunt.db", tmp_path / "out"
    plan = SMALL | {"reduce": True, "catalogue": False, "ops": 6, "families": ["math"]}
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


def test_a_hunt_on_real_relay_with_random_passes(tmp_path, need_tvm):
    need_tvm("0.19")
    plan = SMALL | {"targets": ["relay-vm"], "random_passes": 1, "dtypes": ["float32"]}
    results = kit.hunt(4, tmp_path / "hunt.db", workers=1, **plan).results()
    asked = results[~results.stepped_around]
    assert asked.options.str.contains("passes=").tolist() == [False, True] * 4
    assert "ok" in set(asked.verdict)
