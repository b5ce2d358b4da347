"""Small programs for these tests, and the ways in which people hand them over."""

import html
import textwrap

RELAY = """\
#[version = "0.0.5"]
def @twice(%x: Tensor[(2), float32]) {
  add(%x, %x)
}

def @main(%x: Tensor[(2), float32]) -> Tensor[(2), float32] {
  %0 = @twice(%x);
  cast(%0, dtype="float32")
}
"""

MODULE = """\
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        with R.dataflow():
            y = R.add(x, x)

            R.output(y)
        return y
"""
IMPORTS = "import tvm\nfrom tvm.script import ir as I\nfrom tvm.script import relax as R\n\n"

TRACEBACK = """\
Traceback (most recent call last):
  File "test.py", line 26, in <module>
    mod = relax.transform.FuseTIR()(mod)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
tvm.error.InternalError: Check failed: (it != end()) is false: it's gone
"""


def issue(code):
    return (
        "Thanks for participating! (It doesn't take long.\n\n### Expected behavior\n\nNo crash\n\n"
        f"### Actual behavior\n\n```\n{TRACEBACK}```\n\n### Environment\n\nOS: Ubuntu\n\n"
        f"### Steps to reproduce\n\n```python\n{code}```\n\n### Triage\n\n* type: bug\n\ncc @main"
    )


def prefixed(text, first, rest=None):
    lines = text.splitlines()
    return "".join(f"{rest if n and rest else first}{line}\n" for n, line in enumerate(lines))


PASTED = {
    "fenced": lambda text: f"```python\n{text}```\n",
    "fenced with tildes": lambda text: f"~~~\n{text}~~~",
    "fence left open": lambda text: f"Try this:\n```\n{text}",
    "fences on its own lines": lambda text: f"```{text.rstrip()}```",
    "in an issue": issue,
    "copied from the rendered issue": lambda text: (
        issue(text).replace("```python", "").replace("```", "").replace("### ", "")
    ),
    "in a list": lambda text: "1. Save this:\n" + textwrap.indent(f"```py\n{text}```\n", "   "),
    "in details": lambda text: f"<details>\n<pre><code>{text}</code></pre>\n</details>",
    "indented": lambda text: textwrap.indent(text, "    "),
    "indented but for the first line": lambda text: textwrap.indent(text, "    ").lstrip(),
    "tabs": lambda text: text.replace("    ", "\t"),
    "quoted": lambda text: prefixed(issue(text), "> "),
    "prompts": lambda text: prefixed(text, ">>> ", "... "),
    "IPython's prompts": lambda text: prefixed(text, "In [12]: ", "    ...: "),
    "printed at a prompt": lambda text: f">>> print(mod)\n{text}>>> exit()\n",
    "followed by a traceback": lambda text: text + TRACEBACK,
    "in a string": lambda text: (
        f'import tvm\n\ndef test():\n    m = parse("""{text}    """)\n    build(m)\n'
    ),
    "from a diff": lambda text: prefixed(text, "+"),
    "numbered": lambda text: "".join(f"{n:3} | {x}\n" for n, x in enumerate(text.splitlines(), 1)),
    "twice": lambda text: f"```\n{text}```\nAgain:\n```\n{text}```",
    "CRLF": lambda text: issue(text).replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "typeset quotes": lambda text: text.replace('"float32"', "\u201cfloat32\u201d"),
    "entities": html.escape,
    "coloured": lambda text: text.replace("def", "\x1b[38;5;28;01mdef\x1b[39;00m"),
}
