"""Adding TVMs: real installs with uv, into caches of the tests' own."""

import os
import re
import signal
import subprocess
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import kit
from kit.upstream.releases import Release, release_for
from kit.workers import tvms
from kit.workers.cache import Installer
from kit.workers.tvms import add_environment, find_environment, list_environments
from tests.paths import ROOT

DOUBLE = kit.parse("def @main(%x: Tensor[(2), float32]) { add(%x, %x) }")
ADD = "from kit.workers.tvms import add_environment as add; add('0.25', {})"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


@pytest.fixture
def cache_for_0_25(need_tvm, request):
    """Return an empty cache, on a machine that is known to reach the wheels."""
    need_tvm("0.25")
    return request.getfixturevalue("cache")


def folders(cache):
    return [path.name for path in cache.iterdir() if path.is_dir()]


def test_nothing_is_installed_unasked(cache):
    listed = {tvm.name: tvm for tvm in list_environments()}
    assert [name for name, tvm in listed.items() if tvm.installed] == ["0.27"]
    assert "third party" in listed["0.19"].note
    for target, tvm in (("relay-vm", None), ("llvm", "0.19")):
        with pytest.raises(kit.InputError, match=r"relay-lab tvm add 0\.19"):
            kit.run(DOUBLE, target, tvm=tvm)
    assert not cache.exists()


def test_what_is_not_a_tvm_is_refused_and_not_remembered(cache, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    reasons = {
        "0.21": "no TVM '0.21'",
        tmp_path: "not an executable",
        tmp_path / "absent": "not an executable",
        "true": "not a Python",
        tmp_path / "bare/bin/python": "No module named 'numpy'",
    }
    for given, reason in reasons.items():
        with pytest.raises(kit.InputError, match=reason):
            add_environment(given)
    assert not cache.exists()


def test_own_python_keeps_its_link_and_is_listed_once(cache, tmp_path):
    (tmp_path / "own").symlink_to(sys.prefix)
    python = tmp_path / "own/bin" / Path(sys.executable).name
    added = add_environment(python)
    assert (added.python, added.release, added.has_relay) == (str(python), "0.27", False)
    assert add_environment(python) == added
    assert list_environments()[4:] == [added]
    (tmp_path / "own").unlink()
    assert not list_environments()[4].installed


def test_failed_install_leaves_nothing(cache):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Installer().install(cache / "thing", fail)
    assert folders(cache) == []


def test_installs_at_once_fill_once(cache):
    filled, waiting = [], threading.Event()

    def fill(folder):
        assert waiting.wait(30)
        filled.append(folder)

    installer = Installer(lambda line: waiting.set())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: installer.install(cache / "thing", fill), range(2)))
    assert (len(filled), folders(cache)) == (1, ["thing"])


@pytest.mark.other_tvm
def test_stopped_install_leaves_nothing(cache_for_0_25):
    stop = threading.Event()
    with pytest.raises(kit.InputError, match="stopped"):
        add_environment("0.25", lambda line: "Resolved" in line and stop.set(), stop)
    assert folders(cache_for_0_25) == []


@pytest.mark.other_tvm
def test_killed_install_is_not_used_and_two_more_at_once_repair_it(cache_for_0_25):
    kill = "lambda line: 'Checking' in line and __import__('signal').raise_signal(9)"
    killed = subprocess.run([sys.executable, "-c", ADD.format(kill)], timeout=600)
    assert killed.returncode == -signal.SIGKILL
    assert len(folders(cache_for_0_25)) == 1
    assert not find_environment("0.25").installed

    command = [sys.executable, "-c", ADD.format("print")]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(process.communicate(timeout=600)[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert said.count("Installing TVM 0.25") == 1
    assert len(folders(cache_for_0_25)) == 1
    table = kit.run(DOUBLE, tvm="0.25", timed=False)
    assert (table.verdict[0], table.tvm[0]) == ("ok", "0.25.0.post1")


@pytest.mark.other_tvm
def test_third_party_wheel_with_another_hash_is_refused(need_tvm, request, tmp_path, monkeypatch):
    need_tvm("0.19")
    cache = request.getfixturevalue("cache")
    pins = ROOT / "kit/upstream/pins/0.19.txt"
    (tmp_path / "pins.txt").write_text(re.sub(r"sha256:\w{8}", "sha256:00000000", pins.read_text()))
    monkeypatch.setattr(Release, "pins", tmp_path / "pins.txt")
    with pytest.raises(kit.InputError, match=r"(?i)hash mismatch"):
        add_environment("0.19")
    assert folders(cache) == []


@pytest.mark.other_tvm
@pytest.mark.parametrize("release", ["0.19", "0.25", "0.26"])
def test_own_python_is_matched_to_a_release_by_its_names(need_tvm, release):
    managed = need_tvm(release)
    own = find_environment(os.path.relpath(managed.python))
    assert (own.release, own.version) == (release, managed.version)
    assert own.has_relay == (release == "0.19")
    assert kit.run(DOUBLE, tvm=own, timed=False).verdict[0] == "ok"


def test_a_release_gets_an_older_python_only_if_the_kits_is_too_new():
    release = release_for("0.19")
    too_new, fit = (replace(release, first_unfit_python=(3, minor)) for minor in (11, 99))
    assert (tvms._other_python(too_new), tvms._other_python(fit)) == (">=3.11,<3.11", None)
    assert tvms._folder_of(too_new) != tvms._folder_of(fit)
