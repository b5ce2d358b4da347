"""Marks for the cases of a test that runs on several TVM releases."""

import pytest

from kit.upstream.releases import NEWEST, RELEASES


def marks_for(release, slow=False):
    """None stands for the TVM that comes with the kit."""
    if release in (None, NEWEST.name):
        return [pytest.mark.slow] * slow
    return [pytest.mark.other_tvm]


def releases(*names, slow=False):
    """One case for each of these releases, or for every release."""
    names = names or [release.name for release in RELEASES]
    return [pytest.param(name, marks=marks_for(name, slow)) for name in names]
