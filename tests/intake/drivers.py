"""Writes one fault as many reports, whose driver code differs as reporters' does."""

import random
import textwrap
from dataclasses import dataclass

HEAD = """\
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R
"""


@dataclass(frozen=True)
class Program:
    signature: str
    body: str
    pass_name: str
    dtype: str
    #: Nested lists, one for each parameter, and the right result on them.
    inputs: tuple
    right: object

    @property
    def module(self):
        body = textwrap.indent(f"with R.dataflow():\n{textwrap.indent(self.body, '    ')}", " " * 8)
        return (
            f"@I.ir_module\nclass Module:\n    @R.function\n    def main({self.signature}):\n"
            f"{body}\n            R.output(out)\n        return out\n"
        )


#: Each fails on TVM 0.27, and only with its pass or only on its inputs.
FAULTY = {
    "matmul": Program(
        'x: R.Tensor((1, 2), "float16"), w: R.Tensor((2, 2), "float16")',
        't = R.add(w, w)\nout = R.matmul(x, t, out_dtype="float32")',
        "ExpandMatmulOfSum",
        "float16",
        ([[300, 400]], [[256, 1], [128, 2]]),
        [[256000, 2200]],
    ),
    "argmax": Program(
        'x: R.Tensor((2, 2), "int32")',
        "out = R.argmax(x, axis=1)",
        "FoldConstant",
        "int32",
        ([[1, 2], [-2147483648, -2147483648]],),
        [1, 0],
    ),
    "split": Program(
        'v: R.Tensor((2,), "float32"), p: R.Tensor((2, 2), "float32"),'
        ' q: R.Tensor((2, 2), "float32")',
        "a = R.matmul(v, p)\nb = R.matmul(v, q)\nout = R.subtract(a, b)",
        "CombineParallelMatmul",
        "float32",
        ([1, 2], [[1, 2], [3, 4]], [[0, 1], [1, 0]]),
        [5, 9],
    ),
}
SOUND = Program(
    'x: R.Tensor((2, 2), "float32"), y: R.Tensor((2,), "float32")',
    "t = R.add(x, y)\nout = R.multiply(t, t)",
    "FoldConstant",
    "float32",
    ([[1, 2], [3, 4]], [1, -1]),
    [[4, 1], [16, 9]],
)

#: Each leaves the transformed module in `mod`.
PASSES = {
    "plain": "mod = relax.transform.{name}()(Module)",
    "alias": "from tvm.relax import transform as rt\nmod = rt.{name}()(Module)",
    "imported": "from tvm.relax.transform import {name} as Opt\nstep = Opt()\nmod = step(Module)",
    "sequence": "steps = [relax.transform.{name}(), relax.transform.LegalizeOps()]\n"
    "with tvm.transform.PassContext(opt_level=3):\n"
    "    mod = tvm.transform.Sequential(steps)(Module)",
    "loop": "mod = Module\nfor name in ('CanonicalizeBindings', '{name}'):\n"
    "    mod = getattr(relax.transform, name)()(mod)",
    "helper": "def optimise(m, on=True):\n    return relax.transform.{name}()(m) if on else m\n"
    "mod = optimise(Module)",
    "baseline": "good = relax.transform.LegalizeOps()(Module)\ntvm.compile(good, 'llvm')\n"
    "mod = relax.transform.{name}()(Module)",
    "arguments": "mod = relax.transform.{name}()(Module)\n"
    "mod = relax.transform.LegalizeOps(enable_warning=True)(mod)",
    "class": "class Pipeline:\n    def __call__(self, m):\n"
    "        return relax.transform.{name}()(m)\nmod = Pipeline()(Module)",
    "text": "mod = eval('relax.transform.' + '{name}')()(Module)",
    "edited": "mod = tvm.IRModule({{'main': relax.transform.{name}()(Module)['main']}})",
}
#: Each leaves the arrays in `arrays`.
INPUTS = {
    "literal": "arrays = [np.array(each, '{dtype}') for each in {inputs}]",
    "filled": "arrays = []\nfor each in {inputs}:\n"
    "    a = np.zeros(np.array(each).shape, '{dtype}')\n    a[...] = each\n    arrays.append(a)",
    "by element": "arrays = [np.ones_like(np.array(each, '{dtype}')) for each in {inputs}]\n"
    "for a, each in zip(arrays, {inputs}):\n    for i in range(len(each)):\n        a[i] = each[i]",
    "computed": "arrays = [(np.array(x, 'float64') * 4 / 4).astype('{dtype}') for x in {inputs}]",
    "aliased": "arrays = [np.zeros_like(np.array(each, '{dtype}')) for each in {inputs}]\n"
    "for view, each in zip([a.reshape(-1) for a in arrays], {inputs}):\n"
    "    view += np.array(each, '{dtype}').ravel()",
    "json": "import json\narrays = [np.array(x, '{dtype}') for x in json.loads('{listed}')]",
    "file": "import io\nbuffer = io.BytesIO()\n"
    "np.savez(buffer, *[np.array(each, '{dtype}') for each in {inputs}])\nbuffer.seek(0)\n"
    "arrays = list(np.load(buffer).values())",
}
_VM = "vm = relax.VirtualMachine(tvm.compile(mod, 'llvm'), tvm.cpu())\n"
#: Each leaves the result in `got`.
CALLS = {
    "plain": _VM + "got = vm['main'](*[tvm.runtime.tensor(a) for a in arrays]).numpy()",
    "map": "ex = relax.build(mod, target=tvm.target.Target('llvm'))\n"
    "main = relax.VirtualMachine(ex, tvm.cpu())['main']\n"
    "got = main(*map(tvm.runtime.tensor, arrays)).numpy()",
    "second": _VM + "for given in ([np.ones_like(a) for a in arrays], arrays):\n"
    "    got = vm['main'](*map(tvm.runtime.tensor, given)).numpy()",
    "first": _VM + "run = lambda given: vm['main'](*map(tvm.runtime.tensor, given)).numpy()\n"
    "got, other = run(arrays), run([np.ones_like(a) for a in arrays])",
    "before and after": "def run(m):\n"
    "    vm = relax.VirtualMachine(relax.build(m, 'llvm'), tvm.cpu())\n"
    "    return vm['main'](*map(tvm.runtime.tensor, arrays)).numpy()\n"
    "results = {label: run(m) for label, m in (('after', mod), ('before', Module))}\n"
    "got = results['after']",
    "stateful": _VM + "vm.set_input('main', *map(tvm.runtime.tensor, arrays))\n"
    "vm.invoke_stateful('main')\ngot = vm.get_outputs('main').numpy()",
    "exported": "import os, tempfile\npath = os.path.join(tempfile.mkdtemp(), 'lib.so')\n"
    "tvm.compile(mod, 'llvm').export_library(path)\n"
    "vm = relax.VirtualMachine(tvm.runtime.load_module(path), tvm.cpu())\n"
    "got = vm['main'](*map(tvm.runtime.tensor, arrays)).numpy()",
    "thread": _VM + "from concurrent.futures import ThreadPoolExecutor\n"
    "with ThreadPoolExecutor(1) as pool:\n"
    "    got = pool.submit(vm['main'], *map(tvm.runtime.tensor, arrays)).result().numpy()",
}
#: Each prints the result first, so that a run by itself tells the truth however it ends.
ENDINGS = {
    "print": "",
    "testing": "np.testing.assert_allclose(got, {right})",
    "assert": "assert got.tolist() == {right}, 'wrong'",
    "raise": "if not np.allclose(got, {right}):\n    raise RuntimeError('wrong')",
    "caught": "try:\n    np.testing.assert_array_equal(got, {right})\nexcept AssertionError:\n"
    "    print('differs')",
    "asked": "print('same' if np.array_equal(got, {right}) else 'differs')",
}
FRAMES = {
    "top": "{code}",
    "main": "def main():\n{indented}\n\nif __name__ == '__main__':\n    main()",
    "swallowed": "try:\n{indented}\nexcept Exception as error:\n    print('failed', error)",
}
AXES = (PASSES, INPUTS, CALLS, ENDINGS, FRAMES)
#: What only a run can make out.
BEYOND_READING = {"class", "text", "edited", "json", "file", "exported"}


def styles(count, seed):
    """Each choice of each axis comes up about as often as the others."""
    chance = random.Random(seed)
    columns = [[[*axis][n % len(axis)] for n in range(count)] for axis in AXES]
    for column in columns:
        chance.shuffle(column)
    return list(zip(*columns, strict=True))


def report(program, style):
    passes, inputs, calls, ending, frame = (axis[x] for axis, x in zip(AXES, style, strict=True))
    code = "\n".join(
        [
            passes.format(name=program.pass_name),
            inputs.format(inputs=program.inputs, listed=list(program.inputs), dtype=program.dtype),
            calls,
            "print('result', got.tolist())",
            ending.format(right=program.right),
        ]
    )
    driver = frame.format(code=code, indented=textwrap.indent(code, "    "))
    return f"{HEAD}\n{program.module}\n{driver}\n"
