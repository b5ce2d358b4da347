"""Which TVM ran: builds that share a version number are told apart by their contents."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import venv
from contextlib import closing
from dataclasses import replace

import pytest

import kit
from kit.errors import NoTvm
from kit.hunter.builds import on_planned_builds
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Occurrence, Unexamined
from kit.hunter.triage import triage
from kit.reproduce import versions
from kit.runner.discovery import passes_of
from kit.workers.environment import Environment
from kit.workers.installation import Installation
from kit.workers.pool import installation_of
from kit.workers.search_paths import BUILT_IN
from kit.workers.tvms import default_environment, find_environment
from tests.hunter.hunts import SMALL
from tests.paths import STORES
from tests.workers.own_builds import NEGATE, copy_of_tvm, set_bug

VERSION = Environment().version


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return copy_of_tvm(tmp_path_factory.mktemp("own"))


@pytest.fixture
def buggy(copy, monkeypatch):
    set_bug(copy, True)
    monkeypatch.setenv("PYTHONPATH", str(copy))
    return copy


def outcomes(target="llvm", **options):
    table = kit.run(kit.parse(NEGATE), target, timed=False, **options)
    return list(zip(table.verdict, table.options, strict=True))


def test_a_fingerprint_follows_the_contents_and_not_the_place_or_the_times(tmp_path):
    def made_in(name):
        (package := tmp_path / name / "tvm").mkdir(parents=True)
        (package / "lower.py").write_text("x = 1")
        (library := tmp_path / name / "libtvm.so").write_text("code")
        return Installation((str(package),), (str(library),))

    first, second = made_in("first"), made_in("second")
    seen = [first.fingerprint()]
    assert second.fingerprint() == seen[0]
    for file in (tmp_path / "first/tvm/lower.py", tmp_path / "first/libtvm.so"):
        before = file.stat()
        file.write_text(file.read_text().upper())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(first.fingerprint())
    assert len(set(seen)) == 3


def test_a_folder_on_pythonpath_without_a_tvm_changes_nothing(tmp_path, monkeypatch):
    (tmp_path / "tvm").mkdir()  # A checkout has its package in tvm/python.
    path = os.pathsep.join([str(tmp_path), str(BUILT_IN.locate_file(""))])
    monkeypatch.setenv("PYTHONPATH", path)
    assert default_environment() == Environment()
    assert Environment().variables["PYTHONPATH"] == path


def test_a_broken_tvm_on_pythonpath_is_an_error_unless_a_release_is_chosen(tmp_path, monkeypatch):
    (tmp_path / "tvm").mkdir()
    (tmp_path / "tvm/__init__.py").write_text("raise ImportError('not built yet')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(kit.InputError, match=r"PYTHONPATH cannot be used.*not built yet"):
        outcomes()
    assert outcomes(tvm="0.27") == [("ok", "")]


@pytest.mark.other_tvm
def test_a_tvm_on_pythonpath_is_the_default_but_a_release_is_itself(buggy, need_tvm):
    need_tvm("0.25")
    assert outcomes() == outcomes({"kind": "llvm"}) == [("mismatch", "tvm=PYTHONPATH")]
    # In a new process, so that no worker was started before PYTHONPATH was set.
    code = f"import kit; t = kit.run(kit.parse({NEGATE!r}), 'llvm', tvm=['0.25', '0.27'])"
    line = [sys.executable, "-c", f"{code}; print(*t.verdict, *t.tvm)"]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["ok", "ok", "0.25.0.post1", VERSION]


@pytest.mark.slow
def test_a_python_whose_own_tvm_is_hidden_by_pythonpath_gets_a_warning(buggy, tmp_path):
    (tmp_path / "own").symlink_to(sys.prefix)
    with pytest.warns(UserWarning, match="takes its TVM from PYTHONPATH"):
        find_environment(tmp_path / "own/bin/python")


@pytest.mark.slow
def test_libraries_outside_the_package_count(tmp_path, monkeypatch):
    for library in BUILT_IN.locate_file("tvm/lib").glob("*.so"):
        (tmp_path / library.name).symlink_to(library)
    shutil.copy(BUILT_IN.locate_file("tvm/lib/libtvm_runtime.so"), tmp_path / "copy")
    (tmp_path / "copy").replace(tmp_path / "libtvm_runtime.so")
    monkeypatch.setenv("TVM_LIBRARY_PATH", str(tmp_path))
    assert "TVM_LIBRARY_PATH" not in Environment().variables
    assert str(tmp_path / "libtvm_runtime.so") in installation_of(default_environment()).libraries


@pytest.mark.slow
def test_a_rebuild_is_used_without_restarting_python(buggy):
    assert outcomes()[0][0] == "mismatch"
    set_bug(buggy, False)
    assert outcomes()[0][0] == "ok"


@pytest.mark.slow
def test_a_finding_on_an_own_build_is_listed_apart_from_the_releases(buggy, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    gone = replace(Environment(), python=str(tmp_path / "bare/bin/python"))
    gone = replace(gone, name=gone.python)
    monkeypatch.setattr(versions, "list_environments", lambda: [gone, Environment()])
    plan = HuntPlan.of("llvm", reduce=False, catalogue=False)
    found = triage(
        plan,
        Unexamined(1, 0, NEGATE, 3, Occurrence("a cause", plan.specs[0], "mismatch", "run", "")),
    )
    assert found.status == "confirmed"
    assert found.versions == {
        f"{VERSION} (PYTHONPATH)": "mismatch",
        f"{VERSION} ({gone.python})": "cannot run",
        VERSION: "ok",
    }
    fingerprint = plan.fingerprints["PYTHONPATH"]
    for name in ("report.md", "repro.py"):
        text = found.files[name]
        assert f"Fails on TVM {VERSION} (a local build, fingerprint {fingerprint})." in text
        assert f"Does not fail on TVM {VERSION}." in text
        assert f"Could not be checked on TVM {VERSION} (a local build) (cannot run)." in text
        assert str(tmp_path.parent) not in text


@pytest.mark.slow
def test_a_hunt_resumes_only_on_the_build_that_it_was_started_on(buggy, tmp_path):
    store = tmp_path / "hunt.db"
    plan = SMALL | {"workers": 1, "examine": False}
    kit.hunt(1, store, **plan)
    before = store.read_bytes()
    set_bug(buggy, False)
    with pytest.raises(kit.InputError, match="another build of TVM PYTHONPATH"):
        kit.hunt(1, store, **plan)
    assert store.read_bytes() == before
    set_bug(buggy, True)
    assert kit.hunt(2, store, **plan).tally().programs == 2


@pytest.mark.slow
def test_a_store_without_fingerprints_resumes_only_if_the_build_is_older(buggy, tmp_path):
    store = shutil.copy(STORES / "format-1.db", tmp_path / "hunt.db")
    with closing(sqlite3.connect(store)) as db, db:
        for table in ("programs", "results", "sightings", "triages", "coverage"):
            db.execute(f"DELETE FROM {table}")
        plan = json.dumps(HuntPlan.of(**SMALL).record())
        db.execute("UPDATE hunt SET plan = json_remove(?, '$.fingerprints')", [plan])
    shutil.copy2(store, tmp_path / "second.db")
    assert kit.hunt(1, store, workers=1, examine=False, **SMALL).plan["fingerprints"]
    set_bug(buggy, False)
    with pytest.raises(kit.InputError, match="newer than the store"):
        kit.hunt(1, tmp_path / "second.db", **SMALL)


@pytest.mark.slow
def test_a_result_is_withheld_if_tvm_is_rebuilt_during_the_hunt(buggy):
    plan = HuntPlan.of(**SMALL)
    assert on_planned_builds(lambda plan: "a result", plan) == "a result"
    with pytest.raises(NoTvm, match="now has a different build"):
        on_planned_builds(lambda plan: set_bug(buggy, False), plan)


@pytest.mark.other_tvm
def test_a_version_that_lacks_the_pass_or_the_target_is_marked_so(need_tvm, monkeypatch):
    old = need_tvm("0.19")
    monkeypatch.setattr(versions, "list_environments", lambda: [old])
    (newer, *_) = sorted(
        set(passes_of(kit.target("llvm"))) - set(passes_of(kit.target("llvm", tvm=old)))
    )
    program = kit.parse("def @main(%x: uint8) { sign(%x) }")
    assert (
        "Could not be checked on TVM 0.19.0 (unsupported)."
        in kit.export(program, passes=newer).script
    )
    assert (
        "Could not be checked on TVM 0.19.0 (cannot run)." in kit.export(program, "opencl").script
    )
