import textwrap

import pytest

from kit.formats.tvmscript.module import TvmScriptModule


@pytest.fixture
def given():
    """Make a module from the text of its functions."""

    def make(functions, **options):
        body = textwrap.indent(textwrap.dedent(functions).strip("\n"), "    ")
        return TvmScriptModule.from_source(
            f"@I.ir_module\nclass Module:\n{body}\n", "bug", **options
        )

    return make
