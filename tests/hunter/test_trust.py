"""A store from someone else names programs, and none of them runs without trust."""

import sys
from contextlib import closing
from dataclasses import replace

import pytest

import kit
from kit.errors import InputError, NeedsTrust
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Occurrence, SeedResult
from kit.hunter.store import Store
from kit.runner.target_spec import TargetSpec
from kit.workers.tvms import _save
from tests.hunter.hunts import SMALL

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The stand-in is a shell script.")


@pytest.fixture
def python(tmp_path):
    """A program that leaves a file beside itself when it is run, and is no Python."""
    path = tmp_path / "python"
    path.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    path.chmod(0o755)
    return path


def has_run(python):
    return python.with_suffix(".ran").exists()


def store_with(folder, found_on="0.27", **changes):
    store = Store.for_hunt(folder / "given.db", HuntPlan.of(**SMALL).record() | changes)
    found = Occurrence("a cause", TargetSpec("llvm", str(found_on), "0.27"), "error", "run", "")
    store.record([SeedResult(0, {}, "def @main(%x: int32) { %x }\n", 2, [], [found])], 1)
    return store.path


def on(python):
    return {"tvm": str(python), "version": "0.27"}


def test_a_findings_own_build_runs_only_with_trust(python, tmp_path):
    path = store_with(tmp_path, python, targets=[{"target": "llvm", **on(python)}])
    hunt = kit.Hunt(path)
    (finding,) = hunt.findings()
    hunt.export(tmp_path / "out")
    for use in (hunt.keywords, lambda: finding.target):
        with pytest.raises(NeedsTrust, match="not one of your added TVMs"):
            use()
    with closing(kit.dashboard(path)) as dashboard:
        for press in (lambda: dashboard.hunt_panel.start(2), lambda: dashboard._explore(finding)):
            with pytest.raises(NeedsTrust):
                press()
    assert not has_run(python)
    with pytest.raises(InputError, match="is not a Python interpreter"):
        kit.Hunt(path, trust=True).findings()[0].target  # noqa: B018
    assert has_run(python)


def test_a_baseline_runs_only_with_trust(python, tmp_path):
    with pytest.raises(NeedsTrust):
        kit.Hunt(store_with(tmp_path, against=on(python))).keywords()
    assert not has_run(python)


def test_resuming_does_not_trust_a_build_that_only_an_occurrence_names(python, tmp_path):
    occurrence = Store(store_with(tmp_path, python)).to_triage("a cause").occurrence
    with pytest.raises(NeedsTrust):
        occurrence.spec.target  # noqa: B018
    assert not has_run(python)


def test_a_store_cannot_add_keywords_that_name_code(python, tmp_path):
    smuggled = {"tvm": str(python), "passes": ["theirs.py:Pass"], "scheduler": "127.0.0.1:1"}
    assert not set(smuggled) & set(kit.Hunt(store_with(tmp_path / "a", **smuggled)).keywords())
    with pytest.raises(InputError, match="no setting tvm"):
        kit.Hunt(store_with(tmp_path / "b", settings=smuggled)).keywords()


def test_an_added_build_needs_no_trust(python, monkeypatch, tmp_path):
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path))
    added = replace(kit.target("llvm").environment, name=str(python), python=str(python))
    _save(added)
    with pytest.raises(InputError, match="is not a Python interpreter"):
        kit.Hunt(store_with(tmp_path, python)).findings()[0].target  # noqa: B018
