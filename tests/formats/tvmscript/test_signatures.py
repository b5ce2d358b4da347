"""A rule takes its arguments as its function in `R` does: by the same names, order and defaults."""

import inspect

import pytest

from kit.formats.tvmscript.translation.operators import RULES
from kit.workers.environment import Environment
from kit.workers.pool import call_script

SIGNATURES = """
import functools, inspect
from tvm.script import relax

def signatures(names):
    found = {}
    for name in names:
        function = functools.reduce(lambda each, part: getattr(each, part, None), name.split("."), relax)
        if function:
            parameters = inspect.signature(function).parameters.values()
            found[name] = [(p.name, "required" if p.default is p.empty else p.default) for p in parameters]
    return found
"""  # noqa: E501
#: The rule sees whether the first was written, and reads no call that depends on the second.
DISPUTED = ("count_include_pad", "cubic_alpha")


def comparable(name, default):
    """One number stands for the same on each axis."""
    if isinstance(default, list) and len(set(default)) == 1:
        default = default[0]
    return name, None if name in DISPUTED else default


def parameters_of(name):
    if name in ("nn.conv1d", "nn.conv2d", "nn.conv3d"):  # They pass their arguments on.
        kernel = "OI" + "DHW"[-int(name[-2]) :]
        passed = dict(parameters_of(f"{name}_transpose")) | {"kernel_layout": kernel}
        return [each for each in passed.items() if each[0] != "output_padding"]
    parameters = inspect.signature(RULES[name]).parameters.values()
    return [(p.name, "required" if p.default is p.empty else p.default) for p in parameters]


@pytest.mark.parametrize(
    "tvm", [None, *(pytest.param(v, marks=pytest.mark.slow) for v in ("0.19", "0.25", "0.26"))]
)
def test_rules_have_tvms_signatures(need_tvm, tvm):
    environment = need_tvm(tvm) if tvm else Environment()
    real = call_script(environment, SIGNATURES, "signatures", names=list(RULES))
    assert tvm or set(real) == set(RULES)
    for name, theirs in real.items():
        # Later versions add parameters at the end.
        ours = parameters_of(name)[: len(theirs) if tvm else None]
        if (tvm, name) == ("0.19", "nn.pad"):  # The rule tells the two orders apart.
            ours[2:] = reversed(ours[2:])
        assert [comparable(*each) for each in ours] == [comparable(*each) for each in theirs], name
