import re
import textwrap

import pytest

import kit
from kit.backends import relax_module
from kit.backends.dialect import Dialect
from kit.formats.tvmscript import allow_list
from kit.formats.tvmscript.permitted import check_permitted
from kit.workers.environment import Environment
from kit.workers.pool import call_script
from kit.workers.supervisor import Failure
from tests.marks import releases
from tests.paths import REPORTS


def module(body="y = x", annotation='R.Tensor((2,), "float32")', member="", head=""):
    return (
        f"{head}@I.ir_module\nclass Module:\n{textwrap.indent(member, '    ')}\n"
        f"    @R.function\n    def main(x: {annotation}):\n"
        f"{textwrap.indent(body, ' ' * 8)}\n        return x\n"
    )


def kernel(body, annotation='T.Buffer((2,), "float32")'):
    lines = textwrap.indent(body, "    ")
    return module(member=f"@T.prim_func(s_tir=True)\ndef f(A: {annotation}):\n{lines}\n")


# TVM's parser really runs each of these. TOUCH stands for Python that makes a file.
ESCAPES = {
    "builtin": module("y = TOUCH"),
    "class body": module(member="TOUCH"),
    "annotation": module(annotation="TOUCH"),
    "decorator": module().replace("@R.function", "@R.function(pure=TOUCH)"),
    "argument": module("y = R.add(x, TOUCH)"),
    "extent": module(annotation='R.Tensor(("TOUCH",), "float32")'),
    "extent by keyword": module(annotation='R.Tensor(dtype="float32", shape=["TOUCH"])'),
    "extent in a cast": module('y = R.match_cast(x, R.Shape(["TOUCH"]))'),
    "extent as a key": module('y = R.match_cast(x, R.Shape({"TOUCH": 1}))'),
    "extent unpacked": module('y = R.match_cast(x, R.Shape(*[["TOUCH"]]))'),
    "extent in a variable": module('s = "TOUCH"\ny = R.match_cast(x, R.Shape([s]))'),
    "extent joined": module(annotation='R.Tensor(("" + "TOUCH",), "float32")'),
    "extent in a dtype": module('y = R.match_cast(x, R.Shape([R.Tensor((), "TOUCH").dtype]))'),
    "type renamed": module('S = R.Shape\ny = R.match_cast(x, S(["TOUCH"]))'),
    "buffer's extent": kernel(
        "A[0] = 0", """T.Buffer(("T.prim_func.__globals__['__builtins__']['eval']('TOUCH')",))"""
    ),
    "builtin out of its shadow": module(
        "with R.dataflow():\n    open = R.abs(x)\n    R.output()\nTOUCH"
    ),
    "builtin behind a starred parameter": module(
        "@R.function\ndef g(a: R.Tensor(), *bytes):\n"
        "    @R.function\n    def h(b: R.Tensor(), *chr):\n        c = TOUCH\n        return b\n"
        "    return a",
        "R.Tensor(), *open",
    ),
    "lambda": module("y = R.layout_transform(x, lambda i: (TOUCH,))"),
    "comprehension": module("y = [TOUCH for i in range(1)]"),
    "formatted string": module('y = R.str(f"{TOUCH}")'),
    "index of a store": kernel("A[TOUCH] = 0"),
    "look-alike letters": module("y = TOUCH").replace("TOUCH", "WIDE"),
    "way to the builtins": module('y = R.add.__globals__["__builtins__"]["eval"]("TOUCH")'),
    "way through tvm": module('y = tvm.os.sys.modules["builtins"].eval("TOUCH")'),
    "way through a namespace": module('y = I.entry.inspect.builtins.eval("TOUCH")'),
}
PARSE = """
def parse(source):
    import tvm
    tvm.script.from_source(source)
"""


@pytest.fixture
def armed(tmp_path):
    """Fills in TOUCH. Its path is written as numbers, so that no rule on characters stops it."""
    touch = f"open(bytes({list(bytes(tmp_path / 'ran'))}), chr(119))"
    return lambda text: text.replace("TOUCH", touch).replace("WIDE", "\uff4f" + touch[1:])


@pytest.mark.parametrize("way", ESCAPES)
def test_pasted_code_does_not_run_without_trust(way, armed, tmp_path):
    with pytest.raises(kit.NeedsTrust, match=r"^<text>:\d+: "):
        kit.run(kit.parse(armed(ESCAPES[way])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("way", ESCAPES)
def test_tvm_would_have_run_it(way, armed, tmp_path):
    try:
        call_script(Environment(), PARSE, "parse", source=armed(ESCAPES[way]))
    except Failure as failure:
        assert (tmp_path / "ran").exists(), failure.message
    assert (tmp_path / "ran").exists()


def test_the_driver_around_a_module_never_runs(armed, tmp_path):
    text = armed(f"import tvm\nTOUCH\nmetadata = TOUCH\n{module()}TOUCH\n")
    assert list(kit.run(kit.parse(text), "llvm-quick", timed=False).reason) == ["not-understood"]
    assert not (tmp_path / "ran").exists()


def test_trust_lets_it_run(armed, tmp_path):
    kit.run(kit.parse(armed(ESCAPES["extent"]), trust=True), "llvm-quick", timed=False)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (module('y = R.call_packed("ffi.ModuleLoadFromFile", x)'), "ffi.ModuleLoadFromFile"),
        (module('y = R.call_dps_packed(func="mine", args=(x,))'), "mine"),
        (module('f = R.str("mine")\ny = R.call_pure_packed(f, x)'), "would call f"),
        (module('y = R.call_packed("vm.builtin.invoke_debug_func", x)'), "invoke_debug_func"),
        (module('y = R.call_tir("mine", (x,))'), "R.call_tir"),
        (module("f = R.call_packed"), "R.call_packed"),
        (module(member='f = R.ExternFunc("mine")'), "mine"),
        (module('y = R.call_py_func("f", (x,))'), "R.call_py_func"),
        (module(annotation='R.Callable(derive_func="mine")'), "mine"),
        (module('R.func_attr({"global_symbol": "ffi.ModuleLoadFromFile"})'), "symbol"),
        (module('R.func_attr({"Codegen": "mine"})'), "Codegen"),
        (module("cls = Module\ncls = x\ny = cls.main"), "cls.main"),
        (module("n = exec(x)", 'R.Tensor(("n",)), exec: R.Tensor()'), "exec"),
        (module("y = x.script()"), "x.script"),
        (module(member="@I.pyfunc\ndef f(self):\n    pass"), "has f"),
        (module(head="import os\n"), "import os"),
        (module().replace("Module:", "Module(BasePyModule):"), "Python class"),
        (kernel('T.call_extern("int32", "puts", 0)'), "T.call_extern"),
        (kernel('T.call_packed("mine")'), "mine"),
        (kernel('i = T.env_thread("i; f(); int j")'), "may be code"),
        (kernel('T.call_llvm_intrin("int32", "llvm.trap")'), "T.call_llvm_intrin"),
        (kernel('T.attr(0, "pragma_import_c", "int x;")'), "pragma_import_c"),
        (
            kernel('for i in T.serial(2, annotations={"pragma_import_llvm": "a"}):\n  pass'),
            "pragma",
        ),
        (kernel('T.func_attr({"target": T.target("llvm -cl-opt=-x")})'), "cl-opt"),
        (kernel('T.func_attr({"target": T.target({"kind": "llvm", "cl-opt": ["x"]})})'), "cl-opt"),
        (kernel("assert A[0] > 0, '\"); f(\"'"), "may be code"),
    ],
)
def test_what_could_call_out_needs_trust(source, named):
    with pytest.raises(kit.NeedsTrust, match=re.escape(named)):
        check_permitted(source)


@pytest.mark.parametrize(
    "source",
    [
        module("with R.dataflow():\n    sum = R.sum(x)\n    R.output(sum)\ny = R.abs(sum)"),
        module("input = R.abs(x)\nfilter = input + x.astype('float16')"),
        module('y = R.add(x, R.const(float("-inf")))', 'R.Tensor(("n", "T.max(n * 2, 1)"))'),
        module("y = R.layout_transform(x, T.index_map(lambda i: (i // 2, i % 2)))"),
        kernel('"""What it\ndoes."""\nI = T.alloc_buffer(A.shape)\nI[0] = T.Cast("float32", 1)'),
        kernel("for i in range(2):\n    if i > 0 and A[i] < 1:\n        A[i] += T.float32(1)"),
    ],
)
def test_ordinary_modules_need_none(source):
    check_permitted(source)


@pytest.mark.parametrize("release", ["0.19", "0.27"])
def test_the_kits_own_lowering_needs_none(release):
    for seed in range(3):
        refs = int(release != "0.19")
        program = kit.generate(seed, adt=1, closures=1, refs=refs, dynamic=seed % 2)
        check_permitted(relax_module(program, Dialect.of(release)))


def test_the_catalogues_samples_need_none():
    for path in REPORTS.glob("p*/*/program.py"):
        assert not kit.load(path).trusted


HANDS_BACK = """
def hands_back(names):
    import contextlib
    from tvm.script.parser.core.entry import _default_globals

    def holds(value):
        return any(map(holds, value)) if type(value) in (list, tuple) else isinstance(value, str)

    found = []
    for name in names:
        for arguments in (["a()"], [["a()"]], ["a()"] * 2, ["a()"] * 3, [True, "a()", "a()"]):
            with contextlib.suppress(Exception):
                found += [name] * holds(eval(name, _default_globals())(*arguments))
    return sorted(set(found))
"""


@pytest.mark.parametrize("release", releases("0.19", "0.27", slow=True))
def test_no_listed_function_hands_a_string_back(need_tvm, release):
    """A function that returned a string could carry code past the check, into a shape."""
    names = sorted(allow_list.CALLS)
    assert call_script(need_tvm(release), HANDS_BACK, "hands_back", names=names) == []


CALLEE = """@T.prim_func(private=True, s_tir=True)
def NAME(a: T.int32) -> T.int32:
    T.func_attr({"target": T.target({"kind": "llvm", "mcpu": "x86-64"})})
    return 0
"""


def calling(body, name="putchar", member=""):
    caller = kernel(body).split("class Module:\n")[1]
    others = textwrap.indent(CALLEE.replace("NAME", name) + member, "    ")
    return f"@I.ir_module\nclass Module:\n{others}\n{caller}"


# No Python runs here, but the compiled code would call a function of C's or of the runtime's.
NATIVE_CALLS = {
    "a kernel on another target": calling("A[0] = Module.putchar(7)"),
    "by its bare name": calling("A[0] = putchar(7)"),
    "by another name": calling("A[0] = other(7)", member="other = putchar"),
    "through the class's other name": calling("cls = Module\nA[0] = cls.putchar(7)"),
    "before its name is hidden": calling("g = putchar\nputchar = 0\nA[0] = g(7)"),
    "named like a method": calling("A[0] = Module.astype(7)", "astype"),
    "from an inner kernel": module(
        "g = Module.putchar\n@T.prim_func\ndef inner():\n    g(7)",
        member=CALLEE.replace("NAME", "putchar"),
    ),
    "a coprocessor's hook": kernel('with T.attr(0, "coproc_uop_scope", "abort"):\n    A[0] = 0'),
    "that hook in a table": kernel('T.attr({"coproc_uop_scope": "abort"})'),
    "a kernel that has left its name free": module(
        'y = R.call_pure_packed("f", x)',
        member='@T.prim_func\ndef f():\n    T.func_attr({"global_symbol": "other"})',
    ),
    "a name of the runtime's": calling("A[0] = 0", "tvm_callback_cuda_compile"),
    "a dtype's letters": module('s = T.Buffer((1,), "int32").dtype\ny = R.shape([s[3]])'),
}


@pytest.mark.parametrize("name", NATIVE_CALLS)
def test_calls_that_compiled_code_would_make_by_name_need_trust(name):
    with pytest.raises(kit.NeedsTrust):
        check_permitted(NATIVE_CALLS[name])


def test_a_buffer_may_be_named_like_a_kernel_and_lend_its_dtype():
    check_permitted(calling("A[0] = 0"))
    check_permitted(calling("putchar = T.alloc_buffer((2,), A.dtype)\nA[0] = putchar[0]"))
