"""Messages number lines as the paste does, whatever the kit puts around its functions."""

import textwrap

import pytest

import kit

FUNCTION = """@R.function
def main(x: R.Tensor((2,), "float32")):
    return {}
"""
KERNEL = """@T.prim_func
def main(a: T.Buffer((2,), "float32"), b: T.Buffer((2,), "float32")):
    for i in range(2):
        b[i] = a[i + 1]
"""
FORMS = {
    "bare": lambda code: code,
    "after one line": lambda code: f"\n{code}",
    "after prose": lambda code: f"It fails.\n\nSee:\n```python\n{code}```\n",
    "in an undecorated class": lambda code: f"class Module:\n{textwrap.indent(code, '    ')}",
    "in a module": lambda code: f"\n@I.ir_module\nclass Module:\n{textwrap.indent(code, '    ')}",
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def pasted(request):
    """Returns a paste of the code, and the number there of the code's last line."""

    def paste(code):
        text = request.param(code)
        return text, text.count("\n", 0, text.rindex(code.splitlines()[-1].strip())) + 1

    return paste


@pytest.mark.parametrize("result", ["R.add(x, missing)", "x.__class__", "metadata['a'][0]"])
def test_a_refusal(pasted, result):
    text, line = pasted(FUNCTION.format(result))
    with pytest.raises(kit.InputError, match=f"^report:{line}: "):
        kit.parse(text, "report")


def test_an_untranslatable_line(pasted):
    text, line = pasted(FUNCTION.format("R.reshape(x, (3,))"))
    assert kit.parse(text).unread.startswith(f"line {line}: ")


def test_a_porting_edit(pasted):
    text, line = pasted(
        FUNCTION.format('R.call_pure_packed("vm.builtin.copy", x, sinfo_args=R.Object)')
    )
    assert {edit.line for edit in kit.parse(text, trust=True).respelled("0.27").edits} == {line}


def test_a_kernel_that_goes_out_of_bounds(pasted):
    text, line = pasted(KERNEL)
    assert f"on line {line}" in kit.run(kit.parse(text), "reference").message[0]
