import textwrap

import pytest

from kit.given import GivenModule
from kit.runner.session import stream


@pytest.fixture
def given():
    """A module from the text of its functions."""

    def make(functions, **options):
        body = textwrap.indent(textwrap.dedent(functions).strip("\n"), "    ")
        return GivenModule.from_source(f"@I.ir_module\nclass Module:\n{body}\n", "bug", **options)

    return make


@pytest.fixture
def rows_of():
    def run(module, target="llvm-quick", **options):
        return list(stream([module], [target], **{"timed": False} | options))

    return run
