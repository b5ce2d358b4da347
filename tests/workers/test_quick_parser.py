"""The shortcut through TVMScript's parser must give what the parser itself gives."""

from contextlib import suppress
from dataclasses import replace

import pytest

import kit
from kit.backends import Unsupported
from kit.backends.lowering import PLAIN
from kit.hunter.style_draws import styles_for
from kit.runner.case import Case
from kit.runner.runner import Runner
from kit.workers.environment import Environment
from kit.workers.pool import call_script
from kit.workers.probes import with_probe

COMPARISON = """
def compare(texts):
    import tvm
    from tvm.script.parser.core import parser

    def parsed(text):
        with contextlib.suppress(Exception):
            return tvm.script.from_source(text)

    equal = getattr(tvm.ir, "structural_equal", None) or __import__("tvm_ffi").structural_equal
    before, outcomes = (parser.eval_expr, inspect.stack), []
    for text in texts:
        with shortened_parser():
            quick = parsed(text)
        if (usual := parsed(text)) is None:
            outcomes.append("refused" if quick is None else "accepted")
        else:
            outcomes.append("same" if quick is not None and equal(quick, usual) else "different")
    assert (parser.eval_expr, inspect.stack) == before
    return outcomes
"""
KERNEL = """
@T.prim_func
def main(a: T.Buffer((8,), "int32"), b: T.Buffer((8,), "int32")):
    for i in range(8):
        b[i] = -1
        b[i] += T.if_then_else(0 < a[i] and not a[i] == 3, a[i] // -2, -a[7 - i])
"""


def modules(release, seeds):
    for seed in seeds:
        build = replace(PLAIN, style=styles_for(seed))
        with suppress(Unsupported):
            yield kit.generate(seed, harsh=True).relax_for(build, release)


@pytest.mark.parametrize(
    ("tvm", "seeds"),
    [
        (None, range(8)),
        pytest.param(None, range(8, 80), marks=pytest.mark.slow),
        *(
            pytest.param(name, range(24), marks=pytest.mark.other_tvm)
            for name in ("0.19", "0.25", "0.26")
        ),
    ],
)
def test_the_module_is_the_same(tvm, seeds, need_tvm):
    environment = need_tvm(tvm) if tvm else Environment()
    script = with_probe("kit.workers.probes.quick_parser", COMPARISON)
    texts = [KERNEL, *modules(environment.release, seeds)]
    outcomes = call_script(environment, script, "compare", texts=texts)
    assert set(outcomes) <= {"same", "refused"}
    assert outcomes[0] == "same" and outcomes.count("same") > len(seeds) // 3


def test_an_error_is_the_parsers_own():
    program = kit.parse(
        "@I.ir_module\nclass Module:\n    @R.function\n"
        '    def main(x: R.Tensor((2,), "float32"), y: R.Tensor((3,), "float32")):\n'
        "        return R.abs(R.add(x, y))\n"
    )
    case, target = Case.of(program, None, lambda: None), kit.target("llvm")
    usual, quick = (Runner(parses_quickly=does).rows(case, target)[0] for does in (False, True))
    assert (quick.stage, quick.message) == ("parse", usual.message)
