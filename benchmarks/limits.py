"""Whether cost grows linearly: each stage's CPU time at ten times a usual size, over that at it.

python -m benchmarks.limits [SHAPE...]
"""

import gc
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

import kit
from kit import intake
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.porting.rules import port
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.ir.printer import listing
from kit.semantics import prelude
from kit.semantics.interpreter import evaluate

USUAL = 200
VECTOR = "Tensor[(4), float32]"
#: Below this, a time is mostly noise.
SHORTEST_SECONDS = 0.01


def main_of(body: str, before: str = "", input_type: str = VECTOR) -> str:
    return f"{before}\ndef @main(%x: {input_type}) {{\n{body}\n}}"


def layers(size: int) -> str:
    """As TVM prints a network."""
    lines = (f"%{i + 1} = nn.relu(add(%{i}, %{i // 2}) * 0.5f);\n" for i in range(size))
    return main_of(f"%0 = abs(%x);\n{''.join(lines)}%{size}")


def branches(size: int) -> str:
    step = "let %v = if (sum(%v) > 0f) { %v } else { ref_read(%r) }; ref_write(%r, %v);\n"
    return main_of(f"let %v = %x; let %r = ref(%x);\n{step * size}%v")


def functions(size: int) -> str:
    """None is annotated, and the effect of the innermost reaches all."""
    calls = (f"def @f{i + 1}(%a) {{ abs(@f{i}(%a)) }}\n" for i in range(size))
    return main_of(f"@f{size}(%x)", f"def @f0(%a) {{ ref_read(ref(%a)) }}\n{''.join(calls)}")


def fields(size: int) -> str:
    """As an unrolled recurrent network takes its input apart."""
    uses = "".join(f"let %v = %v + %parts.{i};\n" for i in range(size))
    body = f"let %parts = split(%x, indices_or_sections={size}, axis=0); let %v = 0f;\n{uses}%v"
    return main_of(body, input_type=f"Tensor[({size}), float32]")


def arms(size: int) -> str:
    cases = ", ".join(f"C{i}({VECTOR})" for i in range(size))
    listed = "".join(f"C{i}(%v) => abs(%v),\n" for i in range(size))
    return main_of(f"match (C{size - 1}(%x)) {{\n{listed}}}", f"type Many {{ {cases} }}")


def iterations(size: int) -> str:
    loop = "def @loop(%n, %all) { if (%n == 0) { %all } else { @loop(%n - 1, Cons(%n, %all)) } }"
    return main_of(f"@length(@loop({10 * size}, Nil))", loop)


def weights(size: int) -> str:
    constant = n.Constant.of(np.ones((10 * size, 250), "float32"))
    x = n.Var("x", replace(constant.type, shape=(1, 250)))
    call = n.OpCall("nn.dense", (n.Local(x), constant), {"units": None})
    return listing(Module({"main": n.Function((x,), call)})).text


def tvmscript(size: int) -> str:
    return kit.parse(layers(size)).relax()


SHAPES = [layers, branches, functions, fields, arms, iterations, weights, tvmscript]


def relay_stages(text: str) -> dict[str, Callable[[], object]]:
    known = prelude.prelude().data_types.values()
    module = parse_module(text, known_types=known)
    program = kit.Program.from_module(module)
    inputs, *_ = program.inputs()
    # `replace` makes a copy that has cached nothing.
    return {
        "parse": lambda: (intake.candidates(text), parse_module(text, known_types=known)),
        "check": lambda: kit.Program.from_module(module),
        "print": lambda: replace(program).astext(),
        "evaluate": lambda: evaluate(program, inputs),
        "lower": lambda: replace(program).relax(),
        "draw": lambda: replace(program).svg(),
    }


def tvmscript_stages(text: str) -> dict[str, Callable[[], object]]:
    module = kit.parse(text)
    assert isinstance(module, TvmScriptModule) and module.reading
    return {
        "parse": lambda: kit.parse(text),
        "check": lambda: replace(module, _cache={}).reading,
        "lower": lambda: port.__wrapped__(text, "0.19"),
        "draw": module.svg,
    }


def seconds(stage: Callable[[], object], repeats: int) -> float:
    gc.collect()
    start = time.process_time()
    for _ in range(repeats):
        stage()
    return (time.process_time() - start) / repeats


def measure(shape: Callable[[int], str]) -> dict[str, str]:
    stages = tvmscript_stages if shape is tvmscript else relay_stages
    usual, large = stages(shape(USUAL)), stages(shape(10 * USUAL))
    figures = {}
    for name in usual:
        # As long on the usual size as on the large one, and on both sides of it, since load drifts.
        before, own, after = (
            seconds(each[name], repeats) for each, repeats in ((usual, 5), (large, 1), (usual, 5))
        )
        if own > SHORTEST_SECONDS:
            figures[name] = f"{2 * own / (before + after):.0f}× ({own * 1000:,.0f} ms)"
    return figures


def main(*names: str) -> None:
    kit.generate().svg()  # Imports and fonts are loaded once.
    gc.freeze()
    chosen = [shape for shape in SHAPES if shape.__name__ in names or not names]
    rows = {shape.__name__: measure(shape) for shape in chosen}
    print(pd.DataFrame.from_dict(rows, orient="index").fillna("").to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
